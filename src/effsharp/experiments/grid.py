"""Expanding the grids of the config into runs."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import Field

from effsharp.errors import InputError
from effsharp.experiments.components import Component, Data, Model, Optimizer, Probe
from effsharp.experiments.config import Config, Experiment, Resources, as_list
from effsharp.experiments.registry import parse
from effsharp.experiments.result_file import RUNS_FOLDER
from effsharp.experiments.selection import Select
from effsharp.experiments.spec import RunSpec, epoch_length
from effsharp.experiments.validation import Schema, unknown, validate

C = TypeVar("C", bound=Component)


@dataclass(frozen=True)
class PlannedRun:
    """A run under the names that one experiment gives it. The names are no part of the spec."""

    problem: str
    method: str
    spec: RunSpec
    resources: Resources
    candidate: Candidate | None = None
    """If set, the run takes place only if this candidate wins."""

    @property
    def path(self) -> str:
        return f"{RUNS_FOLDER}/{self.spec.name}.json"

    def entry(self, path: str | None = None) -> dict[str, Any]:
        """The run as plain data, as a script's manifest lists it."""
        names = {"problem": self.problem, "method": self.method}
        return {**names, "path": path or self.path, "spec": self.spec.to_dict()}


@dataclass(frozen=True)
class Candidate:
    contest: str
    name: str
    select: Select
    evidence: list[PlannedRun]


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
            {
                "data": data.pinned(),
                "model": model,
                "loss": problem.loss,
                "precision": problem.precision,
            }
            for data in _variants(Data, problem.data, f"problems.{name}.data")
            for model in _variants(Model, problem.model, f"problems.{name}.model")
        ]
        for name, problem in config.problems.items()
    }
    planned: dict[str, list[PlannedRun]] = {}
    for name, experiment in config.experiments.items():
        planned[name] = list(_runs(experiment, problems, planned, f"experiments.{name}"))
    return planned


def _runs(
    experiment: Experiment,
    problems: Mapping[str, list[dict[str, Any]]],
    earlier: Mapping[str, list[PlannedRun]],
    where: str,
) -> Iterator[PlannedRun]:
    probes = _probes_by_method(experiment, where)
    resources = validate(Resources, experiment.resources, f"{where}.resources")
    shared = experiment.model_dump(include={"sampling", "device", "threads"})
    for problem in experiment.problems:
        if problem not in problems:
            raise InputError(f"{where}.problems: {unknown('problem', problem, problems)}")
        for method, (index, task), batch_size in itertools.product(
            experiment.methods, enumerate(problems[problem]), experiment.batch_size
        ):
            steps = experiment.steps or (experiment.epochs or 0) * epoch_length(
                task["data"], batch_size
            )
            run = {**task, **shared, "batch_size": batch_size, "steps": steps}
            given = experiment.methods[method] or {}
            contest = f"{method} on {problem}[{index}], batch size {batch_size or 'full'}"
            for settings, candidate in _candidates(
                given, method, run, contest, earlier, f"{where}.methods.{method}"
            ):
                optimizers = _variants(Optimizer, settings, f"{where}.methods.{method}", method)
                for optimizer, seed in itertools.product(optimizers, experiment.seeds):
                    own = {"optimizer": optimizer, "seed": seed, "probes": probes[method]}
                    spec = validate(RunSpec, run | own, where)
                    yield PlannedRun(problem, method, spec, resources, candidate)


def _candidates(
    given: Mapping[str, Any],
    method: str,
    run: Mapping[str, Any],
    contest: str,
    earlier: Mapping[str, list[PlannedRun]],
    where: str,
) -> Iterator[tuple[dict[str, Any], Candidate | None]]:
    """The method's settings: as given or, with `select`, once for each outcome it may have."""
    settings = dict(given)
    if "select" not in settings:
        yield settings, None
        return
    where += ".select"
    select = validate(Select, settings.pop("select"), where)
    groups: dict[tuple[Any, ...], list[PlannedRun]] = {}
    for rival in _rivals(select, select.method or method, run, earlier, where):
        known = dict(rival.spec.optimizer)
        for key in select.over:
            if key not in known:
                raise InputError(f"{where}.over: {unknown('setting', key, known)}")
        groups.setdefault(tuple(known[key] for key in select.over), []).append(rival)
    for values, evidence in groups.items():
        if len({rival.spec.optimizer for rival in evidence}) > 1:
            raise InputError(f"{where}.over must name every setting that {select.source} varies.")
        chosen = dict(zip(select.over, values, strict=True))
        name = ", ".join(f"{key} = {value}" for key, value in chosen.items())
        yield settings | chosen, Candidate(contest, name, select, evidence)


def _rivals(
    select: Select,
    method: str,
    run: Mapping[str, Any],
    earlier: Mapping[str, list[PlannedRun]],
    where: str,
) -> list[PlannedRun]:
    """The method's runs in the other experiment: on the same problem, if it has several."""
    if select.source not in earlier:
        raise InputError(f"{where}.from: {unknown('earlier experiment', select.source, earlier)}")
    source = earlier[select.source]
    rivals = [rival for rival in source if rival.method == method]
    if not rivals:
        raise InputError(f"{where}: {unknown('method', method, {r.method for r in source})}")
    if any(rival.candidate for rival in rivals):
        raise InputError(f"{where}.from: {select.source} selects its own settings.")
    for key in ("data", "model", "batch_size"):
        if len({getattr(rival.spec, key) for rival in rivals}) > 1:
            rivals = [rival for rival in rivals if getattr(rival.spec, key) == run[key]]
            if not rivals:
                raise InputError(
                    f"{where}.from: {select.source} varies {key}, but not to this one."
                )
    return rivals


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
