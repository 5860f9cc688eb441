"""The point of a Euclidean ball that is nearest in another metric."""

import math
import sys
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from effsharp.optim.row_store import RowStore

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
    vector, target = offset / length, radius / length
    tridiagonal, multiplier = np.zeros((1, 1)), 0.0
    while True:
        basis = basis.appended(vector[None], sys.maxsize)
        rows, image = basis.rows, solve(vector)
        overlaps = rows @ image
        image = torch.addmv(image, rows.T, overlaps, alpha=-1)
        image.addmv_(rows.T, rows @ image, alpha=-1)  # one pass leaves its own rounding
        tridiagonal[-1, -1] = overlaps[-1].item()
        beta = torch.linalg.vector_norm(image).item()
        values, vectors = np.linalg.eigh(tridiagonal, UPLO="L")
        values = values.clip(min=_EPSILON**2)
        # A larger subspace never lowers μ, so the last one is a start from the left.
        multiplier = _multiplier(values, vectors[0], target, multiplier)
        solution = vectors @ (vectors[0] / (1 + multiplier * values))
        exhausted = basis.count == len(offset) or beta <= _EPSILON * values[-1]
        if exhausted or multiplier * beta * abs(solution[-1]) <= _TOLERANCE * target:
            weights = torch.from_numpy(solution * (radius / np.linalg.norm(solution)))
            return weights.to(rows) @ rows
        vector = image / beta
        tridiagonal, previous = np.zeros((basis.count + 1,) * 2), tridiagonal
        tridiagonal[:-1, :-1], tridiagonal[-1, -2] = previous, beta


def _multiplier(
    values: NDArray[np.float64], weights: NDArray[np.float64], target: float, start: float
) -> float:
    """The μ with ‖w/(1 + μθ)‖ = target. 1/‖·‖ is concave in μ, so Newton rises monotonically."""
    multiplier = start
    while True:
        denominators = 1 + multiplier * values
        squares = np.square(weights / denominators)
        total = squares.sum()
        excess = math.sqrt(total) / target - 1
        if not excess > 100 * _EPSILON:
            return multiplier
        multiplier += excess * total / (squares @ (values / denominators))
