"""The search for a damping at which a step lowers its batch's loss as predicted."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from effsharp.curvature.errors import NonFiniteError
from effsharp.optim.gauss_newton.memory import Metric
from effsharp.optim.gauss_newton.trial import Trial

_LEAST_GAIN = 0.25
_GROWTH = 4
_LEAST_DAMPING = 1e-15
_TRIES = 200


@dataclass(frozen=True)
class Accepted:
    damping: float
    loss: float
    """The batch's, after the step."""
    was_raised: bool


def search(
    trial: Trial,
    metric: Metric,
    gradient: Tensor,
    scales: Tensor | None,
    lr: float,
    damping: float,
    most: float,
) -> Accepted:
    """Raise λ until s = −η(M + λI)⁻¹g gains a quarter of the predicted fall −gᵀs − sᵀGs/2.

    That fall may be `most` at most. The weights are left at the step.
    """
    gradient = gradient if scales is None else gradient * scales
    damping = max(damping, _LEAST_DAMPING * metric.scale)
    # Both falls get the loss's rounding, so a step that is too short to show any is accepted.
    limits = torch.finfo(trial.dtype)
    rounding = 10 * limits.eps * abs(trial.loss) + limits.tiny
    for tries in range(_TRIES):
        if (solve := metric.inverse(damping)) is not None:
            step = solve(gradient).mul_(-lr)
            predicted = -(gradient @ step).item() - metric.curvature(step) / 2
            if 0 <= predicted <= most + rounding:
                loss = trial.loss_after(step := step if scales is None else step * scales)
                fall = trial.loss - loss + rounding
                # At an exact fit, the step vanishes in the weights' rounding long before that.
                if loss == trial.loss or _LEAST_GAIN * (predicted + rounding) < fall < math.inf:
                    return Accepted(damping, loss, tries > 0)
                # Unless a weight is near zero. More damping would then only delay new data.
                if math.isfinite(loss) and trial.is_negligible(step, scales):
                    return Accepted(damping, trial.loss_after(None), tries > 0)
        damping, solve = damping * _GROWTH, None  # its factor makes room for the next
    raise NonFiniteError("no damping gives a step that keeps the loss from rising")
