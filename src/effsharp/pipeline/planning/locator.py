"""Where each experiment's results come from on this machine, or why there are none."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from effsharp.errors import InputError
from effsharp.experiments.result_file import ARCHIVE_FOLDER
from effsharp.experiments.specs.data_files import Fault
from effsharp.experiments.specs.grid import PlannedRun
from effsharp.pipeline.planning.archive import Archive
from effsharp.pipeline.planning.download import is_offline
from effsharp.pipeline.planning.overlay import listed_name
from effsharp.pipeline.planning.plan import Plan
from effsharp.pipeline.planning.selection import choose, contests, winners

Manifest = dict[str, list[dict[str, Any]]]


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


class Locator:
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
        self._stand_ins: dict[str, str | None] = {}
        self._places = cache(lambda experiment: list(self._find_places(experiment)))
        self.archived: set[str] = set()
        """The archived files that have been given out so far."""

    def obstacle(self, experiments: Sequence[str], in_part: bool = False) -> Obstacle | None:
        """Why these results cannot all be had here; with `in_part`, why none of them can."""
        found = None
        for name in experiments:
            for _, place in self._places(name):
                if isinstance(place, Obstacle):
                    found = found or place
                    if not in_part:
                        return found
                elif in_part:
                    return None
        return found

    def is_archived(self, experiments: Sequence[str]) -> bool:
        """Whether archived results stand in for every run, as far as planning can tell."""
        return all(
            run.candidate is None and self._stand_in(run) for run in self._plan.runs(experiments)
        )

    def result_files(self, experiments: Iterable[str]) -> list[str]:
        places = (place for name in experiments for _, place in self._places(name))
        files = list(dict.fromkeys(place for place in places if isinstance(place, str)))
        self.archived.update(file for file in files if ARCHIVE_FOLDER in file)
        return files

    def files_beside_selection(self, experiment: str) -> list[str]:
        """In an experiment that selects settings, the runs that need not wait for the choice."""
        runs = self._plan.experiments[experiment]
        certain = [run for run in runs if run.candidate is None]
        places = map(self._locate, certain if len(certain) < len(runs) else ())
        return [place for place in places if isinstance(place, str)]

    def manifest(self, experiments: Iterable[str]) -> Manifest:
        """All that a script needs to know of these experiments, as plain data.

        A run that cannot be had has no `path`.
        """
        return {
            listed_name(name): [
                run.entry(place) if isinstance(place, str) else run.entry() | {"path": None}
                for run, place in self._places(name)
            ]
            for name in experiments
        }

    def contests(self, experiment: str) -> dict[str, dict[str, Any]]:
        return contests(self._plan.runs([experiment]), self._path)

    def evidence_files(self, experiment: str) -> list[str]:
        return [self._path(run) for run in self._evidence(experiment)]

    def _evidence(self, experiment: str) -> list[PlannedRun]:
        candidates = (run.candidate for run in self._plan.runs([experiment]) if run.candidate)
        return list({rival.path: rival for c in candidates for rival in c.evidence}.values())

    def _find_places(self, experiment: str) -> Iterator[tuple[PlannedRun, str | Obstacle]]:
        """Each run that takes place, with its result file or the reason that it has none."""
        evidence = map(self._locate, self._evidence(experiment))
        if undecided := next((place for place in evidence if isinstance(place, Obstacle)), None):
            for run in self._plan.with_first_candidates(experiment):
                yield run, undecided if run.candidate else self._locate(run)
        else:
            yield from ((run, self._locate(run)) for run in self._chosen(experiment))

    def _chosen(self, experiment: str) -> list[PlannedRun]:
        runs = self._plan.runs([experiment])
        if self._selection is None or not any(run.candidate for run in runs):
            return runs
        return winners(runs, json.loads(Path(self._selection(experiment)).read_bytes()))

    def _path(self, run: PlannedRun) -> str:
        place = self._locate(run)
        return run.path if isinstance(place, Obstacle) else place

    def _locate(self, run: PlannedRun) -> str | Obstacle:
        if stand_in := self._stand_in(run):
            return stand_in
        lacks_gpu = run.spec.device == "cuda" and not self._plan.config.cuda
        obstacle = NO_GPU if lacks_gpu else self._data_obstacle(run.spec.data.name)
        return (self._in_archive(run, any_source=True) or obstacle) if obstacle else run.path

    def _stand_in(self, run: PlannedRun) -> str | None:
        """The archived file that spares this machine a run which it could execute.

        Decided once, since Snakemake removes a result while it runs the job again.
        """
        name, config = run.spec.name, self._plan.config
        if name not in self._stand_ins:
            always = config.archive == "always"
            wants_run = run.spec.device == "cuda" and config.cuda and not always
            # Data that is at hand is the data that the user means.
            any_source = always or self._fault(run.spec.data.name) is not None
            found = None if wants_run else self._in_archive(run, any_source)
            self._stand_ins[name] = found if found and not Path(run.path).exists() else None
        return self._stand_ins[name]

    def _in_archive(self, run: PlannedRun, any_source: bool) -> str | None:
        if self._plan.config.archive == "never":
            return None
        return self._archive.find(run.spec, any_source and not self._plan.names_source(run))

    def _fault(self, dataset: str) -> Fault | None:
        """What was wrong with a public data set's files when this command began."""
        if dataset not in self._faults:
            files = self._plan.data_files.get(dataset)
            self._faults[dataset] = files.fault() if files else None
        return self._faults[dataset]

    def _data_obstacle(self, dataset: str) -> Obstacle | None:
        if (fault := self._fault(dataset)) is None:
            return None
        files = self._plan.data_files[dataset]
        if fault.damaged:
            cause = fault.message
        elif is_offline():
            cause = f"{fault.message}, and EFFSHARP_OFFLINE forbids downloads"
        elif self._download and (failure := Path(self._download(dataset)).read_text()):
            cause = f"{fault.message}, and the download failed ({failure})"
        else:
            return None
        return Obstacle(f"{files.title} was not available", f"{cause}. {files.advice()}")


def settled_runs(plan: Plan, experiment: str) -> list[PlannedRun]:
    """The runs that take place, with selections made from the result files that are here."""
    runs = plan.runs([experiment])
    return winners(runs, choose(contests(runs, partial(finished_result, archive=Archive()))))


def finished_result(run: PlannedRun, archive: Archive | None = None) -> str:
    path = run.path if Path(run.path).is_file() else (archive or Archive()).find(run.spec)
    if path is None:
        raise InputError(f"This experiment needs {run.path} first.")
    return path
