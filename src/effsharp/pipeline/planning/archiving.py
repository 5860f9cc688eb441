"""Putting finished results into the archive."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from effsharp.errors import InputError
from effsharp.experiments.result_file import ARCHIVE_FOLDER, read_result
from effsharp.experiments.specs.grid import PlannedRun
from effsharp.files import atomic_writer
from effsharp.pipeline.planning.archive import Archive
from effsharp.pipeline.planning.catalogue import Catalogue
from effsharp.pipeline.planning.plan import Plan
from effsharp.pipeline.planning.selection import choose, contests, winners


def archive(plan: Plan, names: Sequence[str], folder: Path, replace: bool) -> Iterator[str]:
    """Copy the finished runs of these targets or experiments from `folder`, and say how many.

    Every file is checked before the first is written. The originals stay, so nothing goes stale.
    """
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}.")
    catalogue, finished, stored = Catalogue(plan), Archive(folder), Archive()
    experiments = dict.fromkeys(e for name in names for e in catalogue.experiments_of(name))
    copies: dict[Path, bytes] = {}
    lines = []
    for experiment in experiments:
        runs = _settled_so_far(plan.runs([experiment]), finished, stored)
        found = [Path(file) for run in runs if (file := finished.find(run.spec))]
        for path in found:
            read_result(path)
            copies[Path(ARCHIVE_FOLDER, *path.parts[-2:])] = path.read_bytes()
        if found:
            held = sum(bool(finished.find(run.spec) or stored.find(run.spec)) for run in runs)
            total = len(plan.with_first_candidates(experiment))
            lines.append(f"{experiment}: {held} of {total} runs{' (partial)' * (held < total)}")
    if not copies:
        raise InputError(
            f"{folder} has no finished run of {', '.join(names)}, as this config defines them. "
            "It must be laid out as results/runs is, and the runs' `--configfile` must be given."
        )
    different = [
        str(p) for p, content in copies.items() if p.exists() and p.read_bytes() != content
    ]
    if different and not replace:
        raise InputError(
            f"Nothing was archived, as it would replace {len(different)} other result(s) of the "
            f"same runs, such as {different[0]}. `--replace` allows that."
        )
    for path, content in copies.items():
        with atomic_writer(path) as stream:
            stream.write(content)
    yield from lines
    yield f"Copied {len(copies)} file(s) to {ARCHIVE_FOLDER}/. Commit them to keep them."


def _settled_so_far(runs: list[PlannedRun], finished: Archive, stored: Archive) -> list[PlannedRun]:
    """The runs that are known to take place: without any whose selection lacks a result."""

    def path_of(run: PlannedRun) -> str:
        return finished.find(run.spec) or stored.find(run.spec) or ""

    rivals = (rival for run in runs if run.candidate for rival in run.candidate.evidence)
    if not all(map(path_of, rivals)):
        return [run for run in runs if run.candidate is None]
    return winners(runs, choose(contests(runs, path_of)))
