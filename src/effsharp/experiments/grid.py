"""Expanding the grids of the config into runs."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import Field

from effsharp.errors import InputError
from effsharp.experiments.components import Component, Data, Model, Optimizer, Probe
from effsharp.experiments.config import Config, Experiment, as_list
from effsharp.experiments.registry import parse
from effsharp.experiments.spec import RunSpec
from effsharp.experiments.validation import Schema, unknown, validate

C = TypeVar("C", bound=Component)
RUNS_FOLDER = "results/runs"


@dataclass(frozen=True)
class PlannedRun:
    """A run under the names that one experiment gives it. The names are no part of the spec."""

    problem: str
    method: str
    spec: RunSpec

    @property
    def path(self) -> str:
        return f"{RUNS_FOLDER}/{self.spec.name}.json"


class LogRange(Schema):
    """`points` values from 10^log10[0] to 10^log10[1], evenly spaced in the exponent."""

    log10: tuple[float, float]
    points: int = Field(ge=2, le=10_000)

    def values(self) -> list[float]:
        low, high = self.log10
        exponents = (low + (high - low) * i / (self.points - 1) for i in range(self.points))
        # Twelve digits, so that a hash does not depend on the platform's pow().
        return [float(f"{10**exponent:.12g}") for exponent in exponents]


def expand(config: Config) -> dict[str, list[PlannedRun]]:
    """The runs of every experiment. Raises `InputError` for any setting that is not allowed."""
    problems = {
        name: [
            {"data": data, "model": model, "loss": problem.loss, "precision": problem.precision}
            for data in _variants(Data, problem.data, f"problems.{name}.data")
            for model in _variants(Model, problem.model, f"problems.{name}.model")
        ]
        for name, problem in config.problems.items()
    }
    return {
        name: list(_runs(experiment, problems, f"experiments.{name}"))
        for name, experiment in config.experiments.items()
    }


def _runs(
    experiment: Experiment, problems: Mapping[str, list[dict[str, Any]]], where: str
) -> Iterator[PlannedRun]:
    probes = _probes_by_method(experiment, where)
    for problem in experiment.problems:
        if problem not in problems:
            raise InputError(f"{where}.problems: {unknown('problem', problem, problems)}")
        for method, settings in experiment.methods.items():
            optimizers = _variants(Optimizer, settings or {}, f"{where}.methods.{method}", method)
            for task, optimizer, seed in itertools.product(
                problems[problem], optimizers, experiment.seeds
            ):
                run = {"optimizer": optimizer, "steps": experiment.steps, "seed": seed}
                spec = validate(RunSpec, {**task, **run, "probes": probes[method]}, where)
                yield PlannedRun(problem, method, spec)


def _probes_by_method(experiment: Experiment, where: str) -> dict[str, dict[str, Probe]]:
    probes: dict[str, dict[str, Probe]] = {method: {} for method in experiment.methods}
    for label, given in experiment.probes.items():
        settings = dict(given or {})
        methods = as_list(settings.pop("only", list(probes)))
        probe = parse(Probe, settings, f"{where}.probes.{label}", label)
        for method in methods:
            if not isinstance(method, str) or method not in probes:
                raise InputError(
                    f"{where}.probes.{label}.only: {unknown('method', method, probes)}"
                )
            probes[method][label] = probe
    return probes


def _variants(
    kind: type[C], settings: Mapping[str, Any], where: str, name: str | None = None
) -> list[C]:
    """One part for each combination of the settings that hold a list or a range."""
    axes = [axis(value, f"{where}.{key}") for key, value in settings.items()]
    return [
        parse(kind, dict(zip(settings, values, strict=True)), where, name)
        for values in itertools.product(*axes)
    ]


def axis(value: Any, where: str) -> list[Any]:
    """The values of one setting: a single value, a list or a `LogRange`."""
    values = (
        validate(LogRange, value, where).values() if isinstance(value, Mapping) else as_list(value)
    )
    if not values:
        raise InputError(f"{where}: the list is empty.")
    for index, item in enumerate(values):
        if item in values[:index]:
            raise InputError(f"{where}: {item!r} is listed twice.")
    return values
