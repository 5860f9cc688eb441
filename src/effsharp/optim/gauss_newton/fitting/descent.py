"""Trust-region Gauss–Newton steps, each bent along the valley by more steps with its Jacobian."""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np
from torch import Tensor

from effsharp.curvature.errors import NonFiniteError
from effsharp.curvature.solvers.krylov import Array
from effsharp.optim.gauss_newton.fitting.problem import Basis, Linearised, Problem, Value
from effsharp.optim.gauss_newton.units import is_network

Scaling = Callable[[Linearised], Tensor]
End = Literal["converged", "stalled", "flat"]

_CORRECTIONS, _TRIES = 3, 60
_POOR, _GOOD, _LEAST = 0.25, 0.75, 1e-4
# A correction that is longer than this share of its step says that the step was too long.
_BEND = 0.5
_FAR, _SURE = 1e4, 10


class Descent:
    """`scaling` gives the unit of each weight, in which the region is a ball.

    If it `is_bold`, a step that does as predicted is tried again at twice the length.

    Attributes:
        value: At the weights so far.
        here: The latest model, which is at those weights once it has ended.
        steps: The number of Jacobians.
    """

    def __init__(
        self, problem: Problem, start: Tensor, scaling: Scaling, radius: float, is_bold: bool = True
    ) -> None:
        self._problem, self._scaling, self._radius = problem, scaling, radius
        self.value, self.steps, self._rank = problem.value(start), 0, 0
        self._start, self._is_bold = start, is_bold and problem.is_factored
        self.here: Linearised | None = None
        self.end: End | None = None

    def step(self) -> None:
        self.steps += 1
        try:
            self.here = here = Linearised(self._problem, self.value)
        except NonFiniteError:
            if self.here is None:
                raise
            self.end = "stalled"
            return
        scales = self._scaling(here)
        basis = here.basis(scales)
        slope = here.slope(scales, basis)
        is_solved = slope.loss <= slope.floor or _gain(here, scales, basis) <= 2 * slope.noise
        rest: End = "flat" if self._has_run_off(here) and slope.loss > slope.floor else "converged"
        if is_solved and slope.is_flat:
            self.end = rest
        elif found := (
            self._search(here, scales, basis, slope.noise) or self._search_afresh(here, slope.noise)
        ):
            self.value = found
        else:
            self.end = rest if slope.is_flat else "stalled"

    def _search_afresh(self, here: Linearised, noise: float) -> Value | None:
        """A scaling from earlier weights can hide the way on, so the present columns get a try."""
        if here.root is None or is_network(self._problem.passes.layout):
            return None
        scales, self._radius = here.by_columns * math.sqrt(2 * abs(here.loss)), 1.0
        found = self._search(here, scales, here.basis(scales), noise)
        if found is None or found.loss > here.loss - _SURE * noise:
            return None
        residual = math.sqrt(2 * abs(here.loss))
        self._scaling = lambda there: residual * there.by_columns
        return found

    def _has_run_off(self, here: Linearised) -> bool:
        """To a plateau or an asymptote, where a formula is stationary only by rounding."""
        if here.root is None or is_network(self._problem.passes.layout):
            return False
        self._rank = max(self._rank, here.rank, 1)
        if here.rank < self._rank:
            return True
        growth = (here.weights / self._start).abs().nan_to_num(0, 0).max()
        return bool(growth > _FAR and here.balanced.values.min() < _FAR**-3)

    def _search(self, here: Linearised, scales: Tensor, basis: Basis, noise: float) -> Value | None:
        values = basis.values.cpu().numpy()
        slopes = (basis.rows @ (scales * here.gradient)).cpu().numpy()
        best, has_shrunk = None, False
        for _ in range(_TRIES):
            damping = _damping(values, slopes, self._radius)
            step = -_divided(slopes, values + damping)
            length, predicted = math.hypot(*step), -step @ (slopes + values * step / 2)
            if not predicted > noise / 16:
                if damping == 0 or has_shrunk:
                    break
                self._radius *= 16  # the region was set in other circumstances
                continue
            found = self._corrected(here, scales, basis, step, damping, predicted)
            ratio = (here.loss - found.loss) / predicted
            if best is not None and not (found.loss < best.loss and ratio > _GOOD):
                self._radius /= 2
                break
            if ratio < _POOR:
                self._radius, has_shrunk = length / 4, True
            elif ratio > _GOOD:
                self._radius = max(self._radius, 2 * length)
            if ratio > _LEAST:
                best = found
                if not (ratio > _GOOD and damping and self._is_bold) or has_shrunk:
                    break
        return best

    def _corrected(
        self,
        here: Linearised,
        scales: Tensor,
        basis: Basis,
        step: Array,
        damping: float,
        predicted: float,
    ) -> Value:
        """Solve the damped problem again with the true residuals: geodesic acceleration."""

        def at(step: Array) -> Value:
            move = scales * (scales.new_tensor(step) @ basis.rows)
            return self._problem.value(here.weights + move, with_slopes=here.root is not None)

        found, limit = at(step), _BEND * math.hypot(*step)
        for _ in range(_CORRECTIONS if here.root is not None else 0):
            shortfall = found.loss - (here.loss - predicted)
            is_as_predicted = shortfall < min(1e-3 * abs(found.loss), (1 - _GOOD) * predicted)
            if is_as_predicted or found.loss == math.inf:
                break
            slopes = (basis.rows @ (scales * here.pulled_back(found))).cpu().numpy()
            change = -_divided(slopes + damping * step, basis.values.cpu().numpy() + damping)
            if not math.hypot(*change) <= limit or (other := at(step + change)).loss >= found.loss:
                break
            found, step = other, step + change
        return found


def _gain(here: Linearised, scales: Tensor, basis: Basis) -> float:
    """What the undamped step would lower the loss by: gᵀG⁺g/2."""
    if here.root is not None:
        return here.gain
    parts = (basis.rows @ (scales * here.gradient)).square()
    return (parts / basis.values).nan_to_num(0).sum().item() / 2


def _divided(slopes: Array, values: Array) -> Array:
    """Without the directions that rounding has made up."""
    is_seen = values > (8 * np.finfo(float).eps) ** 2 * values.max(initial=0)
    return np.divide(slopes, values, out=np.zeros_like(slopes), where=is_seen)


def _damping(values: Array, slopes: Array, radius: float) -> float:
    """The least λ ≥ 0 whose step is within `radius`, by Newton's method on 1/length (Hebden)."""
    damping = 0.0
    for _ in range(50):
        step = _divided(slopes, values + damping)
        if (length := math.hypot(*step)) <= 1.01 * radius:
            break
        unit = step / length
        damping += (length / radius - 1) / float(unit @ _divided(unit, values + damping))
    return damping
