"""The point of a Euclidean ball that is nearest in another metric."""

import math
import sys
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.linalg.lapack import dpttrf, dpttrs
from torch import Tensor

from effsharp.curvature.errors import NonFiniteError
from effsharp.optim.sgn.row_store import RowStore

Array = NDArray[np.float64]

_TOLERANCE = 1e-10
_USUAL_STEPS = 16
_EPSILON = float(np.finfo(float).eps)


def project(offset: Tensor, radius: float, solve: Callable[[Tensor], Tensor]) -> Tensor:
    """argmin ‖z − v‖_M over ‖z‖ ≤ R, for v = `offset` and `solve`(x) = M⁻¹x.

    Outside the ball z = (I + μM⁻¹)⁻¹v, with the μ > 0 that gives ‖z‖ = R. Lanczos on M⁻¹ from v
    makes that a tridiagonal problem, and ends when the residual is below 1e-10 · R.
    """
    length = torch.linalg.vector_norm(offset).item()
    if length <= radius:
        return offset
    basis = RowStore(offset.new_empty(min(_USUAL_STEPS, len(offset)), len(offset)))
    vector, target, multiplier = offset / length, radius / length, 0.0
    # A decoupled last row, since LAPACK's wrapper refuses a matrix of order one.
    diagonal, betas = np.zeros(1), np.zeros(0)
    while True:
        basis = basis.appended(vector[None], sys.maxsize)
        rows, image = basis.rows, solve(vector)
        overlaps = torch.mv(rows, image)
        image = torch.addmv(image, rows.T, overlaps, alpha=-1)
        image.addmv_(rows.T, torch.mv(rows, image), alpha=-1)  # one pass leaves its own rounding
        diagonal[-1], beta = overlaps[-1].item(), torch.linalg.vector_norm(image).item()
        diagonal, betas = np.append(diagonal, 0.0), np.append(betas, 0.0)
        # A larger subspace never lowers μ, so the last one is a start from the left.
        multiplier, solution = _secular_root(diagonal, betas, target, multiplier)
        exhausted = basis.count == len(offset) or beta <= _EPSILON * diagonal.max()
        if exhausted or multiplier * beta * abs(solution[-2]) <= _TOLERANCE * target:
            weights = solution[:-1] * (radius / np.linalg.norm(solution))
            return torch.from_numpy(weights).to(rows) @ rows
        vector, betas[-1] = image / beta, beta


def _secular_root(
    diagonal: Array, betas: Array, target: float, multiplier: float
) -> tuple[float, Array]:
    """μ and z = (I + μT)⁻¹e₁ with ‖z‖ = target. 1/‖z‖ is concave, so Newton's μ only rises."""
    first = np.eye(1, len(diagonal))[0]
    while True:
        *factor, failed = dpttrf(1 + multiplier * diagonal, multiplier * betas)
        solution, _ = dpttrs(*factor, first)
        squared = solution @ solution
        excess = math.sqrt(squared) / target - 1
        if excess <= 1000 * _EPSILON and not failed:
            return multiplier, solution
        image = diagonal * solution
        image[1:] += betas * solution[:-1]
        image[:-1] += betas * solution[1:]
        slope = dpttrs(*factor, solution)[0] @ image
        if failed or not 0 < slope < math.inf:
            raise NonFiniteError(
                "the projection is lost to rounding: training has diverged, or needs more damping"
            )
        multiplier += excess * squared / slope
