"""Taking a method's settings from the best run of another experiment."""

import json
import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from effsharp.errors import InputError
from effsharp.experiments.result_file import read_result
from effsharp.experiments.validation import Schema, as_list, unknown
from effsharp.files import write_text


class Select(Schema):
    source: str = Field(alias="from")
    metric: str = Field(pattern=r"^\w+\.\w+$")
    """TABLE.COLUMN of the records, read at its last step and averaged over seeds."""
    over: Annotated[list[str], BeforeValidator(as_list), Field(min_length=1)]
    goal: Literal["min", "max"] = "min"
    method: str | None = None
    """The method of the other experiment; by default, the one of the same name."""


def choose(contests: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """Each contest's winner. A contest has `metric`, `goal`, and files by candidate.

    A diverged run puts its candidate out. Of equal scores, the first in the grid wins.
    """
    outcome = {}
    for name, contest in contests.items():
        scores = {c: _score(files, contest["metric"]) for c, files in contest["files"].items()}
        finite = {candidate: score for candidate, score in scores.items() if math.isfinite(score)}
        if not finite:
            raise InputError(f"Nothing to select for {name}: every candidate diverged.")
        winner = (max if contest["goal"] == "max" else min)(finite, key=finite.__getitem__)
        outcome[name] = {"winner": winner, "scores": finite}
    return outcome


def write_choice(contests: Mapping[str, Mapping[str, Any]], output: str) -> None:
    write_text(output, json.dumps(choose(contests), indent=2) + "\n")


def _score(files: Sequence[str], metric: str) -> float:
    table, column = metric.split(".")
    values = []
    for result in map(read_result, files):
        if result.status == "diverged":
            return math.nan
        known = [f"{name}.{key}" for name, columns in result.records.items() for key in columns]
        if metric not in known:
            raise InputError(f"select.metric: {unknown('metric', metric, known)}")
        values.append(result.records[table][column][-1])
    return math.nan if None in values else statistics.fmean(values)
