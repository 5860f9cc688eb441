"""The loss against the rate, from trials of one length.

The gain is the baseline less the least loss, and a rate's regret is the share of it that is lost.
Between trials the regret, cut off at 1, is taken as linear in log η.
"""

import bisect
import math
from collections.abc import Iterable, Sequence

import numpy as np
from scipy.stats import t as student

from effsharp.monitoring.trials.runs import Outcome, Reading

RUINOUS = 0.5
_SOFTNESS, _ROUNDING = 0.08, 1e-6
# Where nothing can be learnt, the gains that chance gives are small ones.
_CONFIDENCE, _LARGE_GAIN, _CONFIDENCE_IN_LARGE = 0.99, 0.03, 0.85
# With fewer batches, a gain's standard error is not known, and it has to be this share of the loss.
_LEAST_BATCHES, _LEAST_GAIN = 4, 0.01


class Curve:
    """`regrets` are NaN if no trial is below the baseline."""

    def __init__(self, outcomes: Iterable[Outcome], baseline: float) -> None:
        self.outcomes = sorted(outcomes, key=lambda each: each.rate)
        self.rates = [each.rate for each in self.outcomes]
        losses = np.array([each.loss for each in self.outcomes])
        self.index, self.baseline = int(losses.argmin()), baseline
        self.best = self.outcomes[self.index]
        self.gains = self.best.loss < baseline
        self.regrets = np.full(len(losses), math.nan)
        if self.gains:
            self.regrets = np.minimum((losses - self.best.loss) / (baseline - self.best.loss), 1)

    def crossing(self, regret: float, direction: int = 1) -> float | None:
        """Where the regret first passes this one, above the best rate or below it."""
        rates, regrets = self.rates[self.index :: direction], self.regrets[self.index :: direction]
        for i in np.flatnonzero(regrets > regret)[:1]:
            share = (regret - regrets[i - 1]) / (regrets[i] - regrets[i - 1])
            return float(rates[i - 1] * (rates[i] / rates[i - 1]) ** share)
        return None

    def around(self, rate: float) -> tuple[float, float]:
        """The rates that were tried on either side of this one."""
        index = max(bisect.bisect_left(self.rates, rate), 1)
        return self.rates[index - 1], self.rates[index]

    def centre(self) -> float:
        """The mean of log η under the weight exp(−regret/0.08), which evens out noise."""
        grid = np.linspace(math.log(self.rates[0]), math.log(self.rates[-1]), 100)
        weights = np.exp(-np.interp(grid, np.log(self.rates), self.regrets) / _SOFTNESS)
        return math.exp(np.average(grid, weights=weights))


def baseline_of(start: Outcome, outcomes: Sequence[Outcome]) -> float:
    """The starting loss, or the blind one if that is less and a trial has beaten it."""
    blind = blind_reading(start, outcomes).loss
    return min(start.loss, blind) if any(each.loss < blind for each in outcomes) else start.loss


def blind_reading(start: Outcome, outcomes: Iterable[Outcome]) -> Reading:
    """The least loss of ignoring the input. Infinite where the input never plays a part."""
    seen = [each for each in (start, *outcomes) if each.blind.loss < math.inf]
    if all(math.isclose(each.blind.loss, each.loss, rel_tol=_ROUNDING) for each in seen):
        return Reading(math.inf)
    return min((each.blind for each in seen), key=lambda each: each.loss)


def is_below(reading: Reading, other: Reading) -> bool:
    """By more than chance: a one-sided t-test on the pairs of batches."""
    if not (gain := other.loss - reading.loss) > _ROUNDING * abs(reading.loss):
        return False
    if gain == math.inf or (count := len(reading.terms)) < _LEAST_BATCHES:
        return gain > _LEAST_GAIN * abs(reading.loss)
    error = np.std(other.terms - reading.terms, ddof=1) * math.sqrt(count)
    confidence = _CONFIDENCE_IN_LARGE if gain > _LARGE_GAIN * abs(reading.loss) else _CONFIDENCE
    return bool(gain > student.ppf(confidence, count - 1) * error)
