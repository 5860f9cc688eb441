"""The rule that turns a printed value and a measured one into a verdict."""

import math
import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from effsharp.pipeline.reporting.tables import text

Verdict = Literal["reproduced", "differs", "chaotic", "not_run"]
RELATIVE_TOLERANCE = 1e-3
RULE = (
    "A printed number is reproduced if the measured one lies within half a unit of its last digit "
    "plus 0.1%; an inequality, if it holds. A claim is chaotic if reruns from weights perturbed "
    "at the level of rounding disagree: by more than that margin, or on the inequality. "
    "Its evidence says whether what is printed lies within their range. A further rerun would miss "
    "the range of eleven runs one time in six, so a printed value or inequality that they miss is "
    "chaotic too, and differs only if it lies further from the range than the range is wide, on a "
    "log scale if all signs agree."
)

_RELATIONS = {"<": operator.lt, "≤": operator.le, ">": operator.gt, "≥": operator.ge}
_TERM = re.compile(r"(?:([<≤>≥=]) *)?(-?\d+(?:\.\d+)?(?:e-?\d+)?)")


@dataclass(frozen=True)
class Term:
    """One number of a claim: a rounded value `0.025`, a bound `< 1e-4` or a count `= 30`."""

    relation: str
    number: Decimal
    tolerance: float = RELATIVE_TOLERANCE

    def __str__(self) -> str:
        return f"{self.relation} {self.number}".strip()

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
        finite = list(filter(math.isfinite, known))
        if widened and finite:
            low, high = min(finite), max(finite)
            if low * high > 0 and self.relation != "=":  # chaos spreads a loss over decades
                known += [low * (low / high), high * (high / low)]
            else:
                known += [2 * low - high, 2 * high - low]
        number = float(self.number)
        straddled = any(v < number for v in known) and any(v > number for v in known)
        return straddled or any(map(self.accepts, known))

    def verdict(self, value: float, reruns: Sequence[float]) -> Verdict:
        values = [value, *reruns]
        accepted = list(map(self.accepts, values))
        if all(accepted):
            return "reproduced"
        scattered = any(accepted) or self.relation or max(values) - min(values) > 2 * self.margin
        return "chaotic" if scattered and self.lies_within(values, widened=True) else "differs"


def terms(expectation: str, tolerance: float = RELATIVE_TOLERANCE) -> list[Term]:
    found = _TERM.findall(expectation)
    return [Term(relation, Decimal(number), tolerance) for relation, number in found]


def judge(
    expected: Sequence[Term], measured: Sequence[float], reruns: Sequence[Sequence[float]] = ()
) -> Verdict:
    """One term that differs decides the claim; failing that, one that is chaotic."""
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
