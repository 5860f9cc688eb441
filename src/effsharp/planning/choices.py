"""Telling that a stored choice among candidates still stands, without asking Snakemake.

After a checkpoint, Snakemake checks every job a second time, even if none has run. So a selection
goes through its checkpoint only if something that it was made from has changed.
"""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from effsharp.experiments.own.paths import file_checksum
from effsharp.experiments.result_file import RUNS_FOLDER
from effsharp.experiments.sources import run_modules, source_files
from effsharp.planning.plan import Plan, digest

WINNERS = "results/selections/{experiment}.json"
BASIS = "results/selections/{experiment}.basis"
# Once, and so before any job has run: code that is edited during a build is not the results' code.
_source_checksum = cache(file_checksum)


def basis(plan: Plan, contests: Mapping[str, Mapping[str, Any]]) -> str:
    """A digest of the contests, of their result files, and of the code that would redo them."""
    results = [Path(f) for c in contests.values() for files in c["files"].values() for f in files]
    live = (path for path in results if path.is_relative_to(RUNS_FOLDER))
    modules = {
        m for path in live for m in run_modules(plan.spec(f"{path.parent.name}/{path.stem}"))
    }
    code = [
        _source_checksum(Path(f)) for f in source_files([*modules, "effsharp.planning.selection"])
    ]
    return digest([contests, code, [path.is_file() and file_checksum(path) for path in results]])


def standing(plan: Plan, experiment: str, contests: Mapping[str, Mapping[str, Any]]) -> str | None:
    """The file of this experiment's winners, if they were chosen from what is here now."""
    now = basis(plan, contests)
    winners, then = (Path(name.format(experiment=experiment)) for name in (WINNERS, BASIS))
    return str(winners) if winners.exists() and then.exists() and then.read_text() == now else None
