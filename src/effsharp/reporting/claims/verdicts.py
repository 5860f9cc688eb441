"""The rule that turns a printed value and a measured one into a verdict."""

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
    "at the level of rounding disagree: by more than that margin, or on the inequality."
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

    def verdict(self, value: float, reruns: Sequence[float]) -> Verdict:
        values = [value, *reruns]
        if self.relation:
            scattered = len({self.accepts(v) for v in values}) > 1
        else:
            scattered = max(values) - min(values) > 2 * self.margin
        if scattered:
            return "chaotic"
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
