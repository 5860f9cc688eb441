"""Where each experiment's results come from on this machine, or why there are none."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from effsharp.errors import InputError
from effsharp.experiments.grid import PlannedRun
from effsharp.experiments.result_file import ARCHIVE_FOLDER
from effsharp.experiments.selection import choose
from effsharp.experiments.storage import Fault
from effsharp.pipeline.archive import Archive
from effsharp.pipeline.download import is_offline
from effsharp.pipeline.plan import Plan


@dataclass(frozen=True)
class Obstacle:
    summary: str
    """True on any machine, since the claims table gets published."""
    message: str
    """The cause here, and what to do."""


NO_GPU = Obstacle(
    "it needs a GPU, and no result is archived",
    "These runs need a GPU, as their experiment has `device: cuda`. Run with `--workflow-profile "
    f"gpu` (or `slurm`) where there is one, or put their result files under {ARCHIVE_FOLDER}/.",
)
NOT_IN_CONFIG = Obstacle(
    "the config lacks an experiment that it reads",
    "The config lacks an experiment that they read. A config from `effsharp init` has them all.",
)


class Resolver:
    """`download` and `selection` give the output of that Snakemake checkpoint, by name.

    Until the checkpoint has run they raise, and Snakemake asks again afterwards. With `None`,
    downloads are taken to succeed and no candidate is ruled out.
    """

    def __init__(
        self,
        plan: Plan,
        download: Callable[[str], str] | None,
        selection: Callable[[str], str] | None,
    ) -> None:
        self._plan, self._download, self._selection = plan, download, selection
        self._archive = Archive()
        self._faults: dict[str, Fault | None] = {}

    def undefined(self, experiments: Iterable[str]) -> Obstacle | None:
        missing = [name for name in experiments if name not in self._plan.experiments]
        return NOT_IN_CONFIG if missing else None

    def obstacle(self, experiments: Sequence[str]) -> Obstacle | None:
        if undefined := self.undefined(experiments):
            return undefined
        for name in experiments:
            for runs in (self._evidence, self._chosen):
                for run in runs(name):
                    if isinstance(place := self._locate(run), Obstacle):
                        return place
        return None

    def result_files(self, experiments: Iterable[str]) -> list[str]:
        runs = (run for name in experiments for run in self._chosen(name))
        return list(dict.fromkeys(map(self._path, runs)))

    def files_beside_selection(self, experiment: str) -> list[str]:
        """In an experiment that selects settings, the runs that need not wait for the choice."""
        runs = self._plan.experiments.get(experiment, [])
        certain = [run for run in runs if run.candidate is None]
        places = map(self._locate, certain if len(certain) < len(runs) else ())
        return [place for place in places if isinstance(place, str)]

    def manifest(self, experiments: Iterable[str]) -> dict[str, list[dict[str, Any]]]:
        """All that a script needs to know of these experiments, as plain data."""
        return {name: [r.entry(self._path(r)) for r in self._chosen(name)] for name in experiments}

    def contests(self, experiment: str) -> dict[str, dict[str, Any]]:
        return contests(self._plan.runs([experiment]), self._path)

    def evidence_files(self, experiment: str) -> list[str]:
        return [self._path(run) for run in self._evidence(experiment)]

    def _evidence(self, experiment: str) -> list[PlannedRun]:
        candidates = (run.candidate for run in self._plan.runs([experiment]) if run.candidate)
        return list({rival.path: rival for c in candidates for rival in c.evidence}.values())

    def _chosen(self, experiment: str) -> list[PlannedRun]:
        runs = self._plan.runs([experiment])
        if self._selection is None or not any(run.candidate for run in runs):
            return runs
        return winners(runs, json.loads(Path(self._selection(experiment)).read_bytes()))

    def _path(self, run: PlannedRun) -> str:
        place = self._locate(run)
        return run.path if isinstance(place, Obstacle) else place

    def _locate(self, run: PlannedRun) -> str | Obstacle:
        """A run that can execute here does. Only one that cannot is taken from the archive."""
        lacks_gpu = run.spec.device == "cuda" and not self._plan.config.cuda
        obstacle = NO_GPU if lacks_gpu else self._data_obstacle(run.spec.data.name)
        return (self._archive.find(run.spec) or obstacle) if obstacle else run.path

    def _data_obstacle(self, dataset: str) -> Obstacle | None:
        if (files := self._plan.data_files.get(dataset)) is None:
            return None
        if dataset not in self._faults:
            self._faults[dataset] = files.fault()
        if (fault := self._faults[dataset]) is None:
            return None
        if fault.damaged:
            cause = fault.message
        elif is_offline():
            cause = f"{fault.message}, and EFFSHARP_OFFLINE forbids downloads"
        elif self._download and (failure := Path(self._download(dataset)).read_text()):
            cause = f"{fault.message}, and the download failed ({failure})"
        else:
            return None
        return Obstacle(f"{files.title} was not available", f"{cause}. {files.advice()}")


def contests(
    runs: Iterable[PlannedRun], path_of: Callable[[PlannedRun], str]
) -> dict[str, dict[str, Any]]:
    """What `selection.choose` needs to settle the settings of these runs."""
    found: dict[str, dict[str, Any]] = {}
    for run in runs:
        if candidate := run.candidate:
            rule = {"metric": candidate.select.metric, "goal": candidate.select.goal}
            files = found.setdefault(candidate.contest, {**rule, "files": {}})["files"]
            files[candidate.name] = [path_of(rival) for rival in candidate.evidence]
    return found


def winners(runs: Iterable[PlannedRun], outcome: dict[str, Any]) -> list[PlannedRun]:
    """The runs that take place, given what `selection.choose` found."""
    return [
        run
        for run in runs
        if run.candidate is None or outcome[run.candidate.contest]["winner"] == run.candidate.name
    ]


def settled_runs(plan: Plan, experiment: str) -> list[PlannedRun]:
    """The runs that take place, with selections made from the result files that are here."""
    runs = plan.runs([experiment])
    return winners(runs, choose(contests(runs, finished_result)))


def finished_result(run: PlannedRun) -> str:
    path = run.path if Path(run.path).is_file() else Archive().find(run.spec)
    if path is None:
        raise InputError(f"This experiment needs {run.path} first.")
    return path
