"""Which rates to try, within a budget of steps.

After glances, longer trials bracket the best rate and that of ruin. All follow the planned
schedule, shrunk to their length.
"""

import itertools
import math
from dataclasses import dataclass, field

from effsharp.monitoring.rates.curve import RUINOUS, Curve, baseline_of, blind_reading, is_below
from effsharp.monitoring.rates.glances import Glances, glance, harm_curve
from effsharp.monitoring.trials.runs import Outcome, Reading, Runs
from effsharp.monitoring.trials.schedules import Schedule, shrunk

LEAST_BUDGET = 40
_LEAST_GLANCE, _GLANCES_IN_BUDGET = 4, 40
_STRIDE = 3.0
_LEAST_TRIALS, _MAX_TRIALS, _BUDGETS_FOR_MORE = 4, 8, (250, 1000, 4000)
_LEVEL, _NEAR_RUIN = 0.05, 0.25


@dataclass
class Evidence:
    """`scouts` are trials of half the length, which only look for ruin."""

    start: Outcome
    glances: Glances
    trials: list[Outcome] = field(default_factory=list)
    scouts: list[Outcome] = field(default_factory=list)

    @property
    def blind(self) -> Reading:
        return blind_reading(self.start, self.trials)

    @property
    def learns(self) -> bool:
        return all(is_below(self.curve().best, rival) for rival in (self.start, self.blind))

    def curve(self, with_scouts: bool = False) -> Curve:
        least = min(each.loss for each in self.trials)
        scouts = [each for each in self.scouts if with_scouts and each.loss > least]
        return Curve([*self.trials, *scouts], baseline_of(self.start, self.trials))


def longest_trial(steps: int, budget: int) -> int:
    return min(steps, budget // _LEAST_TRIALS)


def search(runs: Runs, schedule: Schedule, steps: int, budget: int) -> Evidence:
    brief = min(max(_LEAST_GLANCE, round(budget / _GLANCES_IN_BUDGET)), steps)
    evidence = Evidence(runs.start, glance(runs, shrunk(schedule, steps, brief), budget // 3))
    count = _LEAST_TRIALS + sum(budget >= each for each in _BUDGETS_FOR_MORE)
    length = min((budget - runs.steps) // count, steps)
    rate = evidence.glances.guess(length)
    multiples, trials = shrunk(schedule, steps, length), evidence.trials
    while len(trials) < _MAX_TRIALS and budget - runs.steps >= length:
        least = min((each.loss for each in trials), default=evidence.start.loss)
        trials.append(runs.run(rate, multiples, blind_below=least))
        rate = _next_rate(evidence)
        if budget - runs.steps < 2 * length and _lacks_only_ruin(evidence):
            break
    multiples = shrunk(schedule, steps, max(length // 2, 1))
    while len(evidence.scouts) < _MAX_TRIALS and budget - runs.steps >= len(multiples):
        if not _lacks_only_ruin(evidence):
            break
        evidence.scouts.append(runs.run(_towards_ruin(evidence.curve(True)), multiples))
    return evidence


def _next_rate(evidence: Evidence) -> float:
    curve = evidence.curve()
    rates, regrets = curve.rates, curve.regrets
    stride = _STRIDE ** (1 if len(rates) < 3 else 1.5 if len(rates) == 3 else 2.5)
    if not evidence.learns:
        return _on_a_plateau(evidence, stride)
    if curve.index == len(rates) - 1:
        return rates[-1] * stride
    if curve.index == 0:
        return rates[0] / stride
    if (ruin := curve.crossing(RUINOUS)) is None:
        return _towards_ruin(curve)
    if regrets[0] < _LEVEL:
        return rates[0] / _STRIDE
    gaps = (pair for pair in itertools.pairwise(rates[curve.index - 1 :]) if pair[0] <= ruin)
    return math.sqrt(math.prod(max(gaps, key=lambda pair: pair[1] / pair[0])))


def _on_a_plateau(evidence: Evidence, stride: float) -> float:
    """The least loss is chance, and the highest rates that do no harm would leave it soonest."""
    curve = harm_curve(evidence.trials, min(evidence.start, evidence.blind, key=lambda r: r.loss))
    if not curve.gains:  # they have not come down to the blind loss yet
        curve = harm_curve(evidence.trials, evidence.start, evidence.blind.loss)
    if not curve.gains:
        return curve.rates[0] / _STRIDE**1.5
    if (edge := curve.crossing(RUINOUS)) is None:
        return curve.rates[-1] * stride
    low, high = curve.around(edge)
    return low / _STRIDE if low == curve.rates[0] else math.sqrt(low * high)


def _lacks_only_ruin(evidence: Evidence) -> bool:
    curve = evidence.curve()
    is_bracketed = evidence.learns and 0 < curve.index < len(curve.rates) - 1
    return is_bracketed and curve.crossing(RUINOUS) is None


def _towards_ruin(curve: Curve) -> float:
    if (ruin := curve.crossing(RUINOUS)) is not None:
        return math.sqrt(math.prod(curve.around(ruin)))
    return curve.rates[-1] * _STRIDE ** min(max(_NEAR_RUIN / max(curve.regrets[-1], 1e-3), 1), 2)
