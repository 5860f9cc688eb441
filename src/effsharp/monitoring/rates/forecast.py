"""From short trials to the planned run. The constants were fitted on `benchmarks/advice`."""

import math

from effsharp.monitoring.rates.advice import Verdict
from effsharp.monitoring.rates.curve import RUINOUS, Curve, is_below
from effsharp.monitoring.rates.search import Evidence

# A run k times as long as the trials has k^−drift times their best rate, or their ruin.
_DRIFT, _CLIFF = 0.35, 4.5
_FURTHER_DRIFT_OF_LION = 0.35
_TRUST_IN_GLANCES, _SHOULDER, _WIDEST_SHOULDER, _RISE_WITH_SHOULDER = 0.2, 4.0, 55.0, 0.15
_LEAST_RUIN_OVER_BEST, _LEAST_RUIN_OVER_RANGE = 2.5, 1.5
_AS_GOOD, _STILL_FALLING, _POOR = 0.03, 0.1, 0.5
_LEAST_SPREAD, _SPREAD_OF_DRIFT = 2.4, 0.12
_OVERFITTED, _REPEATED = 0.1, 1.5


def forecast(evidence: Evidence, steps: int, epochs_per_step: float, is_lion: bool) -> Verdict:
    curve, start = evidence.curve(), evidence.start
    length, tried = curve.best.steps, f"from {curve.rates[0]:.2g} to {curve.rates[-1]:.2g}"
    if not evidence.learns:
        rival = "ignoring the input" if is_below(curve.best, start) else "the starting weights"
        return Verdict(
            reason=f"No rate learns: in {length} steps, none {tried} does clearly better than "
            f"{rival}." + (" A run that starts slowly needs a larger budget." * (length < steps))
        )
    if curve.index in (0, len(curve.rates) - 1) and sorted([*curve.regrets, 1])[1] > _STILL_FALLING:
        edge = "lowest" if curve.index == 0 else "highest"
        return Verdict(
            reason=f"The budget cannot decide: of the rates {tried}, the {edge} did best by far. "
            "Give it a larger one."
        )
    ratio, lowest = length / steps, curve.crossing(_AS_GOOD, -1) or curve.rates[0]
    # Where a trial overfits, the best run gets no further than the slowest good trial.
    overfit = _overfit(curve) if length * epochs_per_step > _REPEATED else 0.0
    centre, ruin = curve.centre(), _ruin(evidence)
    # A best rate next to a cliff is set by that, and hardly by the run's length.
    room = math.log(ruin / centre, _CLIFF) if ruin > 0 else 1
    lion = _FURTHER_DRIFT_OF_LION * is_lion
    shift = ratio ** _raised(_DRIFT * min(max(room, 0), 1) + lion, overfit)
    best = shift * centre ** (1 - overfit) * lowest**overfit
    if ruin > 0:
        ruin *= ratio ** min(_drift_of_ruin(evidence, ruin, overfit) + lion, 1)
        best = min(best, ruin / _LEAST_RUIN_OVER_BEST)
    spread = _LEAST_SPREAD * ratio**-_SPREAD_OF_DRIFT
    floor = min((curve.crossing(_POOR, -1) or 0) * shift, best / _LEAST_RUIN_OVER_RANGE)
    low = min(lowest * shift, max(best / spread, floor))
    high = max((curve.crossing(_AS_GOOD) or curve.rates[-1]) * shift, best * spread)
    return Verdict(
        best, ruin, (low, min(high, ruin / _LEAST_RUIN_OVER_RANGE) if ruin > 0 else high)
    )


def _raised(drift: float, overfit: float) -> float:
    """At a drift of 1, the run's steps add up to the trial's."""
    return drift + overfit * (1 - drift)


def _overfit(curve: Curve) -> float:
    """From 0 to 1, by how far the held-out loss lags in trials that fit as well as the best."""
    lag = max(each.loss - each.fit for each in curve.outcomes if each.fit <= curve.best.fit)
    return min(max(lag / (curve.baseline - curve.best.loss) / _OVERFITTED, 0), 1)


def _ruin(evidence: Evidence) -> float:
    """The trials'. It is NaN if none of them was ruined, and no glance at a higher rate."""
    curve, edge = evidence.curve(with_scouts=True), evidence.glances.edge or 0.0
    between = math.sqrt(edge * curve.rates[-1]) if edge > curve.rates[-1] else math.nan
    return curve.crossing(RUINOUS) or between


def _drift_of_ruin(evidence: Evidence, ruin: float, overfit: float) -> float:
    """A network that bears far more than its best rate recovers, given the time."""
    curve, glances = evidence.curve(with_scouts=True), evidence.glances
    shoulder = min(ruin / curve.best.rate, _WIDEST_SHOULDER)
    drift = -_RISE_WITH_SHOULDER * math.log(shoulder / _SHOULDER)
    if glances.edge and (lengths := curve.best.steps / glances.curve.best.steps) > 2:
        drift += _TRUST_IN_GLANCES * min(max(math.log(glances.edge / ruin, lengths), -1), 1)
    ruined = next((each for each in curve.outcomes if each.rate > ruin), None)
    if ruined and ruined.loss == math.inf:  # from which nothing recovers
        return max(drift, 0)
    has_fitted = ruined and ruined.fit < (curve.baseline + curve.best.fit) / 2
    return _raised(drift, overfit if has_fitted else 0)
