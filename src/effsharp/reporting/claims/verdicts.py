"""The rule that turns a printed value and a measured one into a verdict."""

import math
import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from effsharp.reporting.tables import text

Verdict = Literal["reproduced", "differs", "chaotic", "not_run"]
RELATIVE_TOLERANCE = 1e-3
RULE = (
    "A printed number is reproduced if the measured one lies within half a unit of its last digit "
    "plus 0.1%; an inequality, if it holds. A claim is chaotic if reruns from weights perturbed "
    "at the level of rounding disagree: by more than that margin, or on the inequality. "
    "Its evidence says whether the printed value lies within their range. One more rerun would "
    "miss the range of eleven runs one time in six, so the claim differs only if the printed value "
    "lies further from that range than the range is wide, on a log scale if all signs agree."
)

_RELATIONS = {"<": operator.lt, "≤": operator.le, ">": operator.gt, "≥": operator.ge}
_TERM = re.compile(r"(?:([<≤>≥=]) *)?(-?\d+(?:\.\d+)?(?:e-?\d+)?)")


@dataclass(frozen=True)
class Term:
    """One number of a claim: a rounded value `0.025`, a bound `< 1e-4` or a count `= 30`."""

    relation: str
    number: Decimal
    tolerance: float = RELATIVE_TOLERANCE

    @property
    def margin(self) -> float:
        if self.relation == "=":
            return 0.0
        half_unit = 0.5 * 10.0 ** int(self.number.as_tuple().exponent)
        return half_unit + self.tolerance * abs(float(self.number))

    def accepts(self, value: float) -> bool:
        if self.relation in _RELATIONS:
            return bool(_RELATIONS[self.relation](value, float(self.number)))
        return abs(value - float(self.number)) <= self.margin

    def lies_within(self, values: Sequence[float], widened: bool = False) -> bool:
        """Whether the values' range meets this term, as it is or with its width added each way."""
        known = [value for value in values if not math.isnan(value)]
        if self.relation or not known:
            return any(map(self.accepts, known))
        low, high = min(known), max(known)
        if widened and low * high > 0:  # chaos spreads a loss over decades
            low, high = sorted([low * (low / high), high * (high / low)])
        elif widened:
            low, high = 2 * low - high, 2 * high - low
        return low - self.margin <= float(self.number) <= high + self.margin

    def verdict(self, value: float, reruns: Sequence[float]) -> Verdict:
        values = [value, *reruns]
        if self.relation:
            scattered = len({self.accepts(v) for v in values}) > 1
        else:
            scattered = max(values) - min(values) > 2 * self.margin
        if scattered:
            return "chaotic" if self.lies_within(values, widened=True) else "differs"
        return "reproduced" if self.accepts(value) else "differs"


def terms(expectation: str, tolerance: float = RELATIVE_TOLERANCE) -> list[Term]:
    found = _TERM.findall(expectation)
    return [Term(relation, Decimal(number), tolerance) for relation, number in found]


def judge(
    expected: Sequence[Term], measured: Sequence[float], reruns: Sequence[Sequence[float]] = ()
) -> Verdict:
    """One term that differs in every rerun decides the claim; failing that, one that is chaotic."""
    verdicts = {
        term.verdict(value, [rerun[index] for rerun in reruns])
        for index, (term, value) in enumerate(zip(expected, measured, strict=True))
    }
    if not verdicts:
        raise ValueError("A claim needs a number to check.")
    order: tuple[Verdict, ...] = ("differs", "chaotic", "reproduced")
    return next(verdict for verdict in order if verdict in verdicts)


def fill(expectation: str, measured: Sequence[float]) -> str:
    """The expectation's own layout, such as `310 ± 150`, with the measured numbers in it."""
    values = iter(measured)
    return _TERM.sub(lambda _: text(float(next(values))), expectation)
