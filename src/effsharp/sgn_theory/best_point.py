"""Theorem 1's w̄: a local minimiser of the squared error within the ball."""

import copy
import math

import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from effsharp.curvature.vectors import Layout
from effsharp.optim.sgn.jacobian import linearise
from effsharp.optim.sgn.metric import ExactMetric
from effsharp.optim.sgn.projection import project
from effsharp.optim.sgn.row_store import RowStore

_STALLED = 1e-7
"""The relative gain of a step at which the search ends."""
_LEAST_DAMPING = 3e-3
"""The ball damps the step anyway, and less would only lengthen the projection."""


@torch.no_grad()
def best_point(model: nn.Module, x: Tensor, y: Tensor, radius: float, iterations: int) -> nn.Module:
    """A copy of the model after full-batch Levenberg–Marquardt, projected in its own metric."""
    model = copy.deepcopy(model)
    layout = Layout(model.parameters())
    centre = weights = parameters_to_vector(layout.parameters)
    damping = 1.0
    for _ in range(iterations):
        outputs, jacobian = linearise(model, x, layout)
        residuals, root = outputs - y.flatten(), math.sqrt(damping)
        identity = ExactMetric(RowStore(jacobian[:0]), None, 2 * jacobian.nbytes)
        metric, direction = identity.extended(jacobian / root, residuals / root)
        trial = centre + project(weights - direction - centre, radius, metric.solve)
        vector_to_parameters(trial, layout.parameters)
        gain = 1 - (model(x) - y).square().sum().item() / (residuals @ residuals).item()
        weights, damping = (trial, damping / 3) if gain > 0 else (weights, damping * 4)
        damping = max(damping, _LEAST_DAMPING)
        vector_to_parameters(weights, layout.parameters)
        if abs(gain) < _STALLED:
            break
    return model
