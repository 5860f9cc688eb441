"""Timing a few steps of a run, and each of its probes, to tell how long all of it takes."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import torch

from effsharp.curvature.devices import wait_for
from effsharp.curvature.operator import Curvature
from effsharp.experiments.loop.state import Observer, Run
from effsharp.experiments.loop.training import prepare
from effsharp.experiments.specs.components import CurvatureProbe, Probe
from effsharp.experiments.specs.spec import RunSpec

_REPEATS = 3


@dataclass(frozen=True)
class Timing:
    """In seconds."""

    start: float
    """Reading the data and building the model."""
    step: float
    rebuild: float
    """What a step takes more when it rebuilds K-FAC's factors."""
    rebuilds: int
    probes: dict[str, tuple[float, int]]
    """By label: one measurement, and how many the run makes."""
    steps: int

    @property
    def training(self) -> float:
        return self.steps * self.step + self.rebuilds * self.rebuild

    @property
    def measuring(self) -> float:
        return sum(seconds * count for seconds, count in self.probes.values())


@dataclass
class Stopwatch:
    """Times each product and probe once, however many kinds of run have it."""

    products: dict[str, float] = field(default_factory=dict)
    """The seconds of one Hessian-vector product, by what it is taken on."""
    _probes: dict[tuple[object, ...], float] = field(default_factory=dict)

    def time(self, spec: RunSpec) -> Timing:
        started = time.perf_counter()
        run = prepare(spec)
        start = time.perf_counter() - started
        period = run.learner.optimizer.defaults["period"] if spec.optimizer.name == "kfac" else 1
        step, rebuild = _time_steps(run, period)
        rebuilds = math.ceil(spec.steps / period)
        probes = {
            label: self._time_probe(run, label, probe) for label, probe in spec.probes.items()
        }
        return Timing(start, step, rebuild, rebuilds, probes, spec.steps)

    def _time_probe(self, run: Run, label: str, probe: Probe) -> tuple[float, int]:
        spec, observer = run.spec, run.attach(probe, label)
        key = spec.data, spec.model, spec.optimizer.name, probe
        if key not in self._probes:
            if isinstance(probe, CurvatureProbe):
                self._time_product(run, probe)
            else:
                _measure(run, observer)  # like the product, this warms up the kernels
            self._probes[key] = _measure(run, observer)
        return self._probes[key], sum(map(observer.is_due, range(spec.steps + 1)))

    def _time_product(self, run: Run, probe: CurvatureProbe) -> None:
        model, loss_fn, data = run.objective(probe.samples)
        size = sum(p.numel() for p in model.parameters())
        name = f"{size:,} parameters, {len(data[0]):,} examples, {probe.mode} mode"
        if name not in self.products:
            model.train(probe.mode == "train")
            hessian = Curvature(model, loss_fn, data)
            vector = torch.ones(hessian.shape[0], device=run.spec.device)
            self.products[name] = _typical_seconds(run, lambda: hessian @ vector)
            model.train()


def _measure(run: Run, observer: Observer) -> float:
    """Take a step under a probe, and return the probe's time."""
    before = _seconds(run, partial(observer.before_update, run.step))
    run.learner.step(*run.batches.at(run.step))
    return before + _seconds(run, partial(observer.after_update, run.step))


def _time_steps(run: Run, period: int) -> tuple[float, float]:
    """A plain step, and what a rebuilding step takes more."""

    def step() -> None:
        run.learner.step(*run.batches.at(0))

    if period == 1:
        return _typical_seconds(run, step), 0.0
    # A run that is bound to diverge must still be timed.
    (group,) = run.learner.optimizer.param_groups
    lr = group["lr"]
    group.update(lr=0.0, period=1)
    rebuilding = _typical_seconds(run, step)
    group.update(period=2**31)
    plain = _typical_seconds(run, step)
    group.update(lr=lr, period=period)
    return plain, max(rebuilding - plain, 0.0)


def _typical_seconds(run: Run, work: Callable[[], object]) -> float:
    work()  # loads the kernels, and lets cuDNN choose among them
    return statistics.median(_seconds(run, work) for _ in range(_REPEATS))


def _seconds(run: Run, work: Callable[[], object]) -> float:
    wait_for(device := torch.device(run.spec.device))
    started = time.perf_counter()
    work()
    wait_for(device)
    return time.perf_counter() - started
