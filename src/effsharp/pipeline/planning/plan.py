"""The runs that a config asks for, and what each depends on."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache, cached_property

from effsharp.errors import InputError
from effsharp.experiments.own.figure_files import figure_marks
from effsharp.experiments.result_file import WEIGHTS_FOLDER
from effsharp.experiments.sources import run_modules, source_files
from effsharp.experiments.specs.components import Data
from effsharp.experiments.specs.config import Resources
from effsharp.experiments.specs.data_files import DataFiles
from effsharp.experiments.specs.grid import PlannedRun, expand
from effsharp.experiments.specs.spec import RunSpec
from effsharp.experiments.specs.validation import unknown
from effsharp.pipeline.planning.listing import read_listing
from effsharp.pipeline.planning.overlay import overlay


class Plan:
    """A method that selects its settings is here with every candidate."""

    def __init__(self, raw_config: object) -> None:
        self.listing = read_listing()
        self.config, self.studies = overlay(self.listing, raw_config)
        self.experiments = expand(self.config, self.studies)
        self.figure_marks = figure_marks(self.config, self.experiments, self.studies)
        self._by_name = {run.spec.name: run for run in self.runs(self.experiments)}
        self.specs = {name: run.spec for name, run in self._by_name.items()}
        keeping = (name for name, own in self.config.experiments.items() if own.keep_weights)
        self._trainings = {run.spec.name: run.spec.training.name for run in self.runs(keeping)}
        for name, training in self._trainings.items():
            run = replace(self._by_name[name], spec=self.specs[name].training)
            self.specs.setdefault(training, self._by_name.setdefault(training, run).spec)

    def runs(self, experiments: Iterable[str]) -> list[PlannedRun]:
        runs = []
        for name in experiments:
            if name not in self.experiments:
                raise InputError(f"experiments: {unknown('experiment', name, self.experiments)}")
            runs += self.experiments[name]
        return runs

    def with_first_candidates(self, experiment: str) -> list[PlannedRun]:
        """As many runs as will take place, while the winners of its selections are not known."""
        first: dict[str, str] = {}
        return [
            run
            for run in self.runs([experiment])
            if not (c := run.candidate) or first.setdefault(c.contest, c.name) == c.name
        ]

    def spec(self, name: str) -> RunSpec:
        if name not in self.specs:
            raise InputError(f"No experiment of the config has the run {name}.")
        return self.specs[name]

    def weights(self, name: str) -> list[str]:
        """The file of the run's final weights, if a study keeps them."""
        return [f"{WEIGHTS_FOLDER}/{self._trainings[name]}.pt"] if name in self._trainings else []

    def names_source(self, run: PlannedRun) -> bool:
        """Whether the config asks for this run's source of the data, and not for any at hand."""
        problem = self.config.problems.get(run.problem) or self.config.experiments[run.problem]
        return isinstance(problem.data, Mapping) and problem.data.get("source", "auto") != "auto"

    def resources(self, name: str) -> Resources:
        return self._by_name[name].resources

    def is_short(self, name: str) -> bool:
        """Whether the run is one of the many that a cluster should take in groups."""
        return not self.resources(name).model_fields_set

    @cached_property
    def data_files(self) -> dict[str, DataFiles]:
        """The public data sets that the runs read from disk, by name."""
        parts = {spec.data for spec in self.specs.values()}
        return {data.name: files for data in parts if (files := data.files())}

    def code_name(self, run: str) -> str:
        """A name for the code of this run. Runs that name the same modules share it."""
        spec = self.spec(run)
        return _named(spec.optimizer.name, tuple(run_modules(spec)))

    def data_names(self, run: str) -> list[str]:
        """A name for the content of this run's data files. None if its code draws the data."""
        data = self.spec(run).data
        return [_named(data.name, sums)] if (sums := self._checksums[data]) else []

    def data_checksums(self, data_name: str) -> str:
        return next(s for data, s in self._checksums.items() if _named(data.name, s) == data_name)

    @cached_property
    def _checksums(self) -> dict[Data, str]:
        identities = {data: data.identity() for data in {s.data for s in self.specs.values()}}
        return {d: str(i.get("source") or i.get("checksum") or "") for d, i in identities.items()}

    def code_of_gpu_candidates(self, experiment: str) -> list[str]:
        runs = (r for r in self.runs([experiment]) if r.candidate and r.spec.device == "cuda")
        return sorted({self.code_name(run.spec.name) for run in runs}) if self.config.cuda else []

    def code_files(self, code_name: str) -> list[str]:
        return source_files(run_modules(self._spec_by_code_name[code_name]))

    @cached_property
    def _spec_by_code_name(self) -> dict[str, RunSpec]:
        return {self.code_name(name): spec for name, spec in self.specs.items()}


def digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


@cache
def _named(name: str, content: object) -> str:
    return f"{name}_{digest(content)[:8]}"
