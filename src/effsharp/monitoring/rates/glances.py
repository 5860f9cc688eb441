"""Trials of a few steps, which find the rate's order of magnitude.

So few steps may gain nothing at any rate, so they look for the edge above which steps do harm.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from effsharp.monitoring.rates.curve import RUINOUS, Curve, blind_reading, is_below
from effsharp.monitoring.trials.runs import Outcome, Reading, Runs

_GAUGE_RATE, _FIRST_STEP, _FAR = 1e-3, 0.02, 2.0
_STRIDE, _MAX_GLANCES, _BATCHES = 6.0, 12, 4
_HARMLESS, _EDGE_OVER_BEST = 0.05, 4.0


@dataclass(frozen=True)
class Glances:
    curve: Curve
    start: float

    @property
    def edge(self) -> float | None:
        return self.curve.crossing(RUINOUS) if self.curve.gains else None

    @property
    def gains_much(self) -> bool:
        return self.curve.gains and self.curve.baseline == self.start

    def guess(self, steps: int) -> float:
        """At the best rate of trials that are so long."""
        if not self.curve.gains:
            return self.curve.rates[0] / _STRIDE
        if self.gains_much:
            return self.curve.centre() * math.sqrt(min(self.curve.best.steps / steps, 1))
        return (self.edge or self.curve.rates[-1] / _STRIDE) / _EDGE_OVER_BEST


def harm_curve(outcomes: Sequence[Outcome], start: Reading, blind: float = math.inf) -> Curve:
    """One in which losing half of a small gain is no ruin. It has no gain if all rates do harm.

    The loss of a dead network, or a bounded loss, may be no worse than at the start. So it is also
    harm to go far, learn little, and do no better than the next lower rate.
    """
    baseline, harmless = min(start.loss, blind), _HARMLESS * abs(start.loss)
    learnt, judged = baseline - _HARMLESS * abs(baseline), []
    ordered = sorted(outcomes, key=lambda each: each.rate)
    for lower, each in zip([start, *ordered], ordered, strict=False):
        is_lost = each.move > _FAR and each.loss > learnt and not is_below(each, lower)
        judged.append(replace(each, loss=math.inf) if is_lost else each)
    if (least := min(each.loss for each in judged)) < start.loss + harmless:
        return Curve(judged, max(start.loss, least + 2 * harmless))
    return Curve(judged, start.loss)


def glance(runs: Runs, multiples: list[float], budget: int) -> Glances:
    """The first rate is that whose step is a fiftieth of the weights' length."""
    start, outcomes = runs.run(0.0, [], batches=_BATCHES), []
    move = runs.run(_GAUGE_RATE, [1.0], batches=1).move
    rate = _GAUGE_RATE * (_FIRST_STEP / move if 0 < move < math.inf else 1)
    for turn in itertools.count(1):
        outcomes.append(runs.run(rate, multiples, batches=_BATCHES, blind_below=start.loss))
        curve = harm_curve(outcomes, start, blind_reading(start, outcomes).loss)
        seen = Glances(curve, start.loss)
        if seen.gains_much and 0 < curve.index < turn - 2:  # it may bear any rate
            break
        stride = _STRIDE ** (1 if turn < 4 else 2)
        gains = curve.best.loss < start.loss - _HARMLESS * abs(start.loss)
        if (edge := seen.edge) is None and curve.gains:
            rate = curve.rates[-1] * stride
        elif edge is None or (curve.index == 0 and (gains or edge < curve.rates[1])):
            rate = curve.rates[0] / (_STRIDE if curve.gains else stride)
        else:
            break
        if turn == _MAX_GLANCES or runs.steps + len(multiples) > budget:
            break
    return seen
