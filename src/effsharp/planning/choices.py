"""Telling that a stored choice among candidates still stands, without asking Snakemake.

After a checkpoint, Snakemake checks every job a second time, even if none has run. So a selection
goes through its checkpoint only if something that it was made from has changed.
"""

import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from effsharp.experiments.own.paths import file_checksum
from effsharp.experiments.result_file import RUNS_FOLDER
from effsharp.experiments.sources import run_modules, source_files
from effsharp.planning.plan import Plan, digest
from effsharp.planning.selection import contests

WINNERS = "results/selections/{experiment}.json"
BASIS = "results/selections/{experiment}.basis"
# Once, and so before any job has run: code that is edited during a build is not the results' code.
_source_checksum = cache(file_checksum)


def basis(plan: Plan, experiment: str, evidence: Iterable[str]) -> str:
    """A digest of the contests, and one of their result files and the code that would redo them."""
    results = list(map(Path, evidence))
    live = (f"{p.parent.name}/{p.stem}" for p in results if p.is_relative_to(RUNS_FOLDER))
    modules = {module for name in live for module in run_modules(plan.spec(name))}
    code = [_source_checksum(Path(f)) for f in source_files([*modules, contests.__module__])]
    content = [(path, path.is_file() and file_checksum(path)) for path in results]
    return f"{_question(plan, experiment)} {digest([code, content])}"


def store_basis(plan: Plan, experiment: str, evidence: Iterable[str]) -> None:
    Path(BASIS.format(experiment=experiment)).write_text(basis(plan, experiment, evidence))


def standing(plan: Plan, experiment: str, evidence: Iterable[str]) -> str | None:
    """The file of this experiment's winners, if they were chosen from what is here now."""
    winners = WINNERS.format(experiment=experiment)
    is_current = basis(plan, experiment, evidence) == _stored_basis(experiment)
    return winners if is_current and Path(winners).exists() else None


def mark_outdated(plan: Plan) -> None:
    """Date back the winners of other contests, which Snakemake keeps if it has lost its records."""
    for name in plan.experiments:
        winners = Path(WINNERS.format(experiment=name))
        if winners.exists() and not _stored_basis(name).startswith(_question(plan, name)):
            os.utime(winners, (1, 1))


def _question(plan: Plan, experiment: str) -> str:
    return digest(contests(plan.runs([experiment]), lambda run: run.path))


def _stored_basis(experiment: str) -> str:
    path = Path(BASIS.format(experiment=experiment))
    return path.read_text() if path.exists() else ""
