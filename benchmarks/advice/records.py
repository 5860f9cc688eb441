"""Measuring each job once, and printing tables of the results."""

import json
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pandas as pd

Record = dict[str, Any]
_FOLDER = Path("results/advice")


def measured(
    kind: str, jobs: Iterable[str], measure: Callable[[str], Iterable[Record]]
) -> pd.DataFrame:
    """Each job's records are kept under `results/advice/`. Delete them to measure again."""
    records = []
    for name in jobs:
        if not (path := _FOLDER / f"{kind}.{name}.json").exists():
            with warnings.catch_warnings(action="ignore"):  # runs are ruined on purpose
                own = [record | {"job": name} for record in measure(name)]
            _FOLDER.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(own))
        records += json.loads(path.read_text())
    return pd.DataFrame(records)


def count(flags: Iterable[bool]) -> str:
    flags = list(flags)
    return f"{sum(flags)} of {len(flags)}"


def show(rows: list[Record]) -> None:
    names = list(dict.fromkeys(name for row in rows for name in row))
    lines = [names, ["---"] * len(names), *([row.get(name, "") for name in names] for row in rows)]
    print(*("| " + " | ".join(map(str, line)) + " |" for line in lines), "", sep="\n")
