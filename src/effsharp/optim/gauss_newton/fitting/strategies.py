"""The descents that a fit makes: to a minimum, or to the least held-out loss."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from effsharp.curvature.progress import Progress
from effsharp.optim.gauss_newton.fitting.descent import Descent, Scaling
from effsharp.optim.gauss_newton.fitting.problem import Linearised, Problem
from effsharp.optim.gauss_newton.units import Units

# A ridge starts at the strength of this many examples, and falls by this factor.
_STRONGEST, _WEAKER, _RIDGES = 100.0, 3.0, 14
# Without a ridge, a descent must lead by this many margins.
_BOLDER = 12
_PATIENCE, _WORSE_RIDGES, _STEPS_PER_RIDGE = 8, 2, 30


class Work:
    """Counts the Jacobians of all descents against one limit."""

    def __init__(self, limit: int, progress: Progress) -> None:
        self.limit, self.steps, self._progress = limit, 0, progress

    def advance(self, descent: Descent) -> bool:
        """Whether it could take another step."""
        if descent.end is not None or self.steps >= self.limit:
            return False
        descent.step()
        self.steps += 1
        self._progress.advance(loss=descent.value.loss)
        return True


def by_size(start: Tensor) -> Scaling:
    """Each weight in units of its own size, so that none runs off to where it has no effect."""
    known = start.abs()

    def scales(here: Linearised) -> Tensor:
        nonlocal known
        # One that starts at zero gets the change that would undo the residual by itself.
        needed = (math.sqrt(2 * abs(here.loss)) / here.lengths).nan_to_num(0, 0)
        known = torch.where(known > 0, known, needed)
        return torch.maximum(known, here.weights.abs())

    return scales


def by_slope(_: Tensor) -> Scaling:
    """Moré's: by the largest that each column of the Jacobian has been."""
    longest: Tensor | float = 0.0
    residual = 0.0

    def scales(here: Linearised) -> Tensor:
        nonlocal longest, residual
        longest, residual = (
            here.lengths.clamp(min=longest),
            residual or math.sqrt(2 * abs(here.loss)),
        )
        return (residual / longest).nan_to_num(0, 0)

    return scales


def as_given(start: Tensor) -> Scaling:
    """In the user's own units. It is the last resort, as only this one depends on them."""
    return lambda _: torch.full_like(start, start.norm().item() or 1.0)


def to_minimum(problem: Problem, start: Tensor, work: Work) -> Descent:
    """Of a formula. While that ends badly, it starts again with another shape of region."""
    found: list[Descent] = []
    for scaling, radius in ((by_slope, 1.0), (by_size, 0.5), (by_size, 0.05), (as_given, 1.0)):
        descent, limit = (
            Descent(problem, start, scaling(start), radius, len(found) < 2),
            work.limit // 4,
        )
        while (descent.steps < limit or not descent.steps) and work.advance(descent):
            pass
        found += [descent] * bool(descent.steps)
        if (best := min(found, key=_merit)).end == "converged":
            break
    while work.advance(best):
        pass
    return best


def _merit(descent: Descent) -> float:
    """One that has converged wins over one that is as low but for rounding."""
    return descent.value.loss - 1e-9 * abs(descent.value.loss) * (descent.end == "converged")


@dataclass(frozen=True)
class Candidate:
    held_out: float
    weights: Tensor
    strength: float = 0.0
    descent: Descent | None = None
    """The one that stands at these weights, if any."""


def to_best_held_out(
    problem: Problem,
    units: Units,
    scaling: Callable[[], Scaling],
    penalised: Tensor,
    held_out: Callable[[Tensor], float],
    margin: float,
    work: Work,
) -> Candidate:
    """Of minima under ever weaker ridges, and a plain descent that stops early.

    The strongest ridge is taken whose held-out loss is within `margin` of the least. Each starts
    afresh, since a strong ridge leaves a network's units at zero for good.
    """
    plain = _stopped_early(Descent(problem, units.start, scaling(), 1.0), held_out, work)
    unit = units.variance / (1 if problem.passes.loss.is_sum else problem.passes.samples)
    found, least, worse = [], math.inf, 0
    for index in range(_RIDGES if penalised.any() else 0):
        strength = _STRONGEST / _WEAKER**index
        ridge = strength * unit * penalised / units.scales.square()
        _settle(
            descent := Descent(replace(problem, ridge=ridge), units.start, scaling(), 1.0), work
        )
        loss = held_out(descent.value.weights)
        found.append(Candidate(loss, descent.value.weights, strength, descent))
        # Under the strongest ridges nothing is learnt, and all do alike.
        is_level = index > _RIDGES // 2 and loss >= least - max(margin / 4, 1e-3 * abs(least))
        least, worse = (
            min(least, loss),
            (worse + 1) * (is_level or loss > least + 0.02 * abs(least)),
        )
        if worse == _WORSE_RIDGES or work.steps >= work.limit:
            break
        found = [each for each in found if each.held_out <= least + margin]
    if plain.held_out < least - _BOLDER * margin:
        return plain
    return next((each for each in found if each.held_out <= least + margin), plain)


def _stopped_early(descent: Descent, held_out: Callable[[Tensor], float], work: Work) -> Candidate:
    best, idle = Candidate(held_out(start := descent.value.weights), start), 0
    while idle < _PATIENCE + descent.steps // 4 and work.steps < work.limit / 4:
        if not work.advance(descent):
            break
        loss, idle = held_out(descent.value.weights), idle + 1
        if loss <= best.held_out:
            idle *= loss > best.held_out - 1e-3 * abs(best.held_out)
            best = Candidate(loss, descent.value.weights, 0.0, descent if descent.end else None)
    return best


def _settle(descent: Descent, work: Work) -> None:
    """Until three steps have gained next to nothing."""
    losses = [descent.value.loss]
    while descent.steps < _STEPS_PER_RIDGE and work.advance(descent):
        losses.append(descent.value.loss)
        if len(losses) > 5 and losses[-4] - losses[-1] < 1e-3 * abs(losses[-1]):
            break
