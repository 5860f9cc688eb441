"""Taking a method's settings from the best run of another experiment."""

import json
import math
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from effsharp.errors import InputError
from effsharp.experiments.result_file import read_result
from effsharp.experiments.specs.grid import PlannedRun
from effsharp.experiments.specs.validation import unknown
from effsharp.files import write_text


def contests(
    runs: Iterable[PlannedRun], path_of: Callable[[PlannedRun], str]
) -> dict[str, dict[str, Any]]:
    """What `choose` needs to settle the settings of these runs."""
    found: dict[str, dict[str, Any]] = {}
    for run in runs:
        if candidate := run.candidate:
            rule = {"metric": candidate.select.metric, "goal": candidate.select.goal}
            files = found.setdefault(candidate.contest, {**rule, "files": {}})["files"]
            files[candidate.name] = [path_of(rival) for rival in candidate.evidence]
    return found


def winners(runs: Iterable[PlannedRun], outcome: dict[str, Any]) -> list[PlannedRun]:
    """The runs that take place, given what `choose` found."""
    return [
        run
        for run in runs
        if run.candidate is None or outcome[run.candidate.contest]["winner"] == run.candidate.name
    ]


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
