"""Telling that a stored choice among candidates still stands, without asking Snakemake.

After a checkpoint, Snakemake checks every job a second time, even if none has run. So a selection
goes through its checkpoint only if something that it was made from has changed.
"""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

from effsharp.experiments.own.paths import file_checksum
from effsharp.experiments.result_file import RUNS_FOLDER
from effsharp.experiments.sources import run_modules, source_files
from effsharp.pipeline.planning.plan import Plan, digest
from effsharp.pipeline.planning.selection import contests

WINNERS = "results/selections/{experiment}.json"
# With Snakemake's records, which tell it of a changed contest: if they are lost, it chooses again.
BASIS = ".snakemake/selections/{experiment}.basis"
# Once, and so before any job has run: code that is edited during a build is not the results' code.
_source_checksum = cache(file_checksum)


def basis(plan: Plan, experiment: str, evidence: Iterable[str]) -> str:
    """A digest of the contests, their result files and the code that would redo them."""
    results = list(map(Path, evidence))
    live = (f"{p.parent.name}/{p.stem}" for p in results if p.is_relative_to(RUNS_FOLDER))
    modules = {module for name in live for module in run_modules(plan.spec(name))}
    code = [_source_checksum(Path(f)) for f in source_files([*modules, contests.__module__])]
    content = [(path, path.is_file() and file_checksum(path)) for path in results]
    return digest([contests(plan.runs([experiment]), lambda run: run.path), code, content])


def store_basis(plan: Plan, experiment: str, evidence: Iterable[str]) -> None:
    Path(BASIS.format(experiment=experiment)).write_text(basis(plan, experiment, evidence))


def standing(plan: Plan, experiment: str, evidence: Iterable[str]) -> str | None:
    """The file of this experiment's winners, if they were chosen from what is here now."""
    winners = WINNERS.format(experiment=experiment)
    is_current = basis(plan, experiment, evidence) == _stored_basis(experiment)
    return winners if is_current and Path(winners).exists() else None


def _stored_basis(experiment: str) -> str:
    path = Path(BASIS.format(experiment=experiment))
    return path.read_text() if path.exists() else ""
