"""The runs that a config asks for, and what each depends on."""

import hashlib
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from effsharp.errors import InputError
from effsharp.experiments.config import parse_config
from effsharp.experiments.grid import PlannedRun, expand
from effsharp.experiments.spec import RunSpec
from effsharp.experiments.storage import DataFiles
from effsharp.experiments.validation import unknown
from effsharp.pipeline.sources import source_files

LOOP = "effsharp.experiments.training"


class Plan:
    def __init__(self, raw_config: object) -> None:
        self.config = parse_config(raw_config)
        self.experiments = expand(self.config)
        self.specs = {run.spec.name: run.spec for run in self.runs(self.experiments)}

    def runs(self, experiments: Iterable[str]) -> list[PlannedRun]:
        runs = []
        for name in experiments:
            if name not in self.experiments:
                raise InputError(f"experiments: {unknown('experiment', name, self.experiments)}")
            runs += self.experiments[name]
        return runs

    def spec(self, name: str) -> RunSpec:
        if name not in self.specs:
            raise InputError(f"No experiment of the config has the run {name}.")
        return self.specs[name]

    def result_files(self, experiments: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(run.path for run in self.runs(experiments)))

    def manifest(self, experiments: Iterable[str]) -> dict[str, list[dict[str, Any]]]:
        """All that a script needs to know of these experiments, as plain data."""
        return {
            name: [
                {"problem": r.problem, "method": r.method, "path": r.path, "spec": r.spec.to_dict()}
                for r in self.runs([name])
            ]
            for name in experiments
        }

    def data_files(self, experiments: Iterable[str]) -> dict[str, DataFiles]:
        """The data sets that these experiments read from disk, by name."""
        parts = (run.spec.data for run in self.runs(experiments))
        return {data.name: data.files for data in parts if data.files}

    def code_name(self, run: str) -> str:
        """A name for the code of this run. Runs that name the same modules share it."""
        spec = self.spec(run)
        digest = hashlib.sha256(" ".join(_modules(spec)).encode()).hexdigest()
        return f"{spec.optimizer.name}_{digest[:8]}"

    def code_files(self, code_name: str) -> list[str]:
        return source_files([LOOP, *self._modules_by_code_name[code_name]])

    @cached_property
    def _modules_by_code_name(self) -> dict[str, list[str]]:
        return {self.code_name(name): _modules(spec) for name, spec in self.specs.items()}


def _modules(spec: RunSpec) -> list[str]:
    return sorted({type(part).__module__ for part in spec.parts()})
