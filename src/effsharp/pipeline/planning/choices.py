"""Telling that a stored choice among candidates still stands, without asking Snakemake.

After a checkpoint, Snakemake checks every job a second time, even if none has run. So a selection
goes through its checkpoint only if something that it was made from has changed.
"""

import shutil
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from effsharp.experiments.own.paths import file_checksum
from effsharp.experiments.result_file import RUNS_FOLDER
from effsharp.experiments.sources import run_modules, source_files
from effsharp.pipeline.planning.plan import Plan, digest
from effsharp.pipeline.planning.selection import contests

# The name holds a digest of the contests, so that other contests ask for another file.
WINNERS = "results/selections/{experiment}/{question}.json"
BASIS = "results/selections/{experiment}/{question}.basis"
# Once, and so before any job has run: code that is edited during a build is not the results' code.
_source_checksum = cache(file_checksum)


def question(plan: Plan, experiment: str) -> dict[str, str]:
    """The wildcards of this experiment's choice."""
    asked = contests(plan.runs([experiment]), lambda run: run.path)
    return {"experiment": experiment, "question": digest(asked)}


def basis(plan: Plan, evidence: Iterable[str]) -> str:
    """A digest of these result files, and of the code that would redo them."""
    results = list(map(Path, evidence))
    live = (f"{p.parent.name}/{p.stem}" for p in results if p.is_relative_to(RUNS_FOLDER))
    modules = {module for name in live for module in run_modules(plan.spec(name))}
    code = [_source_checksum(Path(f)) for f in source_files([*modules, contests.__module__])]
    return digest([code, [(path, path.is_file() and file_checksum(path)) for path in results]])


def settle(plan: Plan, evidence: Iterable[str], winners: str) -> None:
    """Keep only this choice, with its basis, and show it under the experiment's plain name."""
    chosen = Path(winners)
    for other in set(chosen.parent.iterdir()) - {chosen}:
        other.unlink()
    chosen.with_suffix(".basis").write_text(basis(plan, evidence))
    shutil.copyfile(chosen, f"{chosen.parent}.json")


def standing(plan: Plan, experiment: str, evidence: Iterable[str]) -> str | None:
    """The file of this experiment's winners, if they were chosen from what is here now."""
    winners = Path(WINNERS.format(**question(plan, experiment)))
    stored = winners.with_suffix(".basis")
    is_whole = winners.exists() and stored.exists()
    return str(winners) if is_whole and stored.read_text() == basis(plan, evidence) else None
