"""Which settings a study sweeps."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from effsharp.errors import InputError
from effsharp.experiments.specs.figure import Sweep
from effsharp.experiments.specs.validation import unknown

DERIVED = ("checksum", "training_examples", "repeats", "classes", "left_out")
"""What planning fills in."""
Settings = Mapping[str, Any]


def varied_settings(entry: Mapping[str, Any]) -> dict[str, Any]:
    """All that a grid can vary but the seed, flat, from a manifest's entry."""
    spec = entry["spec"]
    parts = ((part, spec[part]) for part in ("optimizer", "model", "data"))
    flat = {f"{part}.{k}": v for part, own in parts for k, v in own.items() if k not in DERIVED}
    names = {"problem": entry["problem"], "method": entry["method"]}
    return names | flat | {"batch_size": spec["batch_size"] or "full"}


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def sweep_axes(runs: Sequence[Settings], given: Sweep, is_asked: bool) -> tuple[str, ...]:
    """The setting to plot against, and the one that has a line for each value, if there are such.

    Unasked, a sweep needs four values of one number, or three of one and two of another.
    """
    values: dict[tuple[Any, ...], dict[str, Any]] = defaultdict(dict)
    for run in runs:
        for key, value in run.items():
            values[run["problem"], run["method"], key][repr(value)] = value
    counts: dict[str, int] = {}
    numeric: dict[str, int] = {}
    for (*_, key), found in values.items():
        if len(found) > 1:
            counts[key] = max(counts.get(key, 0), len(found))
            if (numbers := sum(map(is_number, found.values()))) > 1:
                numeric[key] = max(numeric.get(key, 0), numbers)
    ranked = sorted(numeric, key=lambda k: (k != "optimizer.lr" or numeric[k] < 3, -numeric[k]))
    by = given.by and _named(given.by, counts, "sweep.by", "setting")
    against = given.against and _named(given.against, numeric, "sweep.against", "number")
    against = against or next((key for key in ranked if key != by), None)
    if against is None or against == by:
        if is_asked:
            raise InputError("a sweep needs a number with several values, other than its `by`.")
        return ()
    by = by or next((key for key in ranked if key != against), None)
    is_wide = is_asked or max(numeric.values()) >= (3 if by else 4)
    return tuple(filter(None, (against, by))) if is_wide else ()


def _named(name: str, keys: Mapping[str, int], where: str, noun: str) -> str:
    found = [key for key in keys if name in (key, key.rpartition(".")[2])]
    if len(found) > 1:
        raise InputError(f"{where}: {name!r} could be {' or '.join(found)}.")
    if not found:
        short = [key.rpartition(".")[2] for key in keys]
        raise InputError(f"{where}: {unknown(f'varied {noun}', name, short)}")
    return found[0]
