"""The values that a setting takes in a grid, and the parts that their combinations give."""

import itertools
import math
from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import Field

from effsharp.errors import InputError
from effsharp.experiments.specs.components import Component, OwnData
from effsharp.experiments.specs.registry import resolve
from effsharp.experiments.specs.validation import Schema, as_list, validate

MAX_RUNS = 100_000
C = TypeVar("C", bound=Component)


class LogRange(Schema):
    """`points` values from 10^log10[0] to 10^log10[1], evenly spaced in the exponent."""

    log10: tuple[float, float]
    points: int = Field(ge=2, le=10_000)

    def values(self) -> list[float]:
        low, high = self.log10
        exponents = (low + (high - low) * i / (self.points - 1) for i in range(self.points))
        # Twelve digits, so that a hash does not depend on the platform's pow().
        return [float(f"{10**exponent:.12g}") for exponent in exponents]


def axis(value: Any, where: str) -> list[Any]:
    """The values of one setting: a single value, a list or a `LogRange`."""
    values = (
        validate(LogRange, value, where).values() if isinstance(value, Mapping) else as_list(value)
    )
    if not values:
        raise InputError(f"{where}: the list is empty.")
    seen = set()
    for item in values:
        key = repr(item) if isinstance(item, list | Mapping) else item
        if key in seen:
            raise InputError(f"{where}: {item!r} is listed twice.")
        seen.add(key)
    return values


def variants(
    kind: type[C], settings: object, where: str, name: str | None = None, classes: bool = False
) -> list[C]:
    """One part for each combination of the settings that hold a list or a range.

    `classes` tells a user's data whether the loss takes class labels.
    """
    parts: list[C] = []
    for choice in _choices(settings, where):
        parts += _combinations(*resolve(kind, choice, where, name), where, classes)
        require_within_limit(len(parts), where)
    return parts


def _choices(settings: object, where: str) -> list[Any]:
    """The settings of each kind of part, where several are listed."""
    if not isinstance(settings, Mapping):
        return axis(settings, where)
    key = next((key for key in ("name", "function", "path") if key in settings), None)
    if key is None:
        return [settings]
    return [{**settings, key: value} for value in axis(settings[key], f"{where}.{key}")]


def _combinations(schema: type[C], values: dict[str, Any], where: str, classes: bool) -> list[C]:
    if issubclass(schema, OwnData):
        values.setdefault("classes", classes)
    whole = {k for k, v in values.items() if schema.takes_list(k, values) and not _is_nested(v)}
    axes = [[v] if key in whole else axis(v, f"{where}.{key}") for key, v in values.items()]
    require_within_limit(math.prod(map(len, axes)), where)
    points = (dict(zip(values, point, strict=True)) for point in itertools.product(*axes))
    return [pin(validate(schema, point, where), where) for point in points]


def _is_nested(value: Any) -> bool:
    """A setting that is a list itself varies only if it is given a list of lists."""
    return bool(value) and all(isinstance(item, list) for item in as_list(value))


def pin(part: C, where: str) -> C:
    try:
        return part.pinned()
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def require_within_limit(runs: int, where: str) -> None:
    if runs > MAX_RUNS:
        raise InputError(
            f"{where}: this brings the config to at least {runs:,} runs, and the limit is "
            f"{MAX_RUNS:,}. Use fewer values, or split the study over several folders."
        )
