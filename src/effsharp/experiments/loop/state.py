"""The state of a run in progress, and how probes watch it."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol, cast

if TYPE_CHECKING:
    from torch import Tensor, nn

    from effsharp.experiments.dataset import Dataset, Examples
    from effsharp.experiments.learner import Learner, Loss
    from effsharp.experiments.loop.sampling import Batches
    from effsharp.experiments.specs.components import PeriodicProbe, Probe
    from effsharp.experiments.specs.spec import RunSpec

Row = Mapping[str, float | int | bool | str]


@dataclass
class Run:
    spec: RunSpec
    dataset: Dataset
    batches: Batches
    learner: Learner
    step: int = 0
    records: defaultdict[str, list[Row]] = field(default_factory=lambda: defaultdict(list))
    cpu_seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    wall_seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    probe_state: dict[str, Tensor] = field(default_factory=dict)
    """What each probe carries from step to step, by label. A checkpoint keeps it."""

    def objective(self, samples: int | None = None) -> tuple[nn.Module, Loss, Examples]:
        """The model, the loss, and the training data or this step's sample of it."""
        data = self.batches.sample(self.step, samples) if samples else self.dataset.train
        return self.learner.model, self.learner.loss_fn, data

    def attach(self, probe: Probe, label: str) -> Observer:
        return cast(_Attachable, probe).attach(self, label)

    @contextmanager
    def clock(self, label: str) -> Iterator[None]:
        cpu, wall = time.process_time(), time.perf_counter()
        try:
            yield
        finally:
            self.cpu_seconds[label] += time.process_time() - cpu
            self.wall_seconds[label] += time.perf_counter() - wall


class _Attachable(Protocol):
    def attach(self, run: Run, label: str) -> Observer: ...


class Observer:
    """A probe attached to a run. It must leave the learner as it found it."""

    def is_due(self, step: int) -> bool:
        """Whether either hook has work at this step."""
        return True

    def before_update(self, step: int) -> None:
        """Called at θ_step, for step = 0, ..., T."""

    def after_update(self, step: int) -> None:
        """Called once the optimizer has left θ_step, for step = 0, ..., T − 1."""


@dataclass
class Sampler(Observer):
    """Records the rows that `measure` gives at θ_t, whenever the probe is due."""

    run: Run
    label: str
    probe: PeriodicProbe
    measure: Callable[[], Iterable[Row]]
    training_mode: bool = True

    def __post_init__(self) -> None:
        self.due = self.probe.due_steps(self.run.spec)

    def is_due(self, step: int) -> bool:
        return step in self.due

    def before_update(self, step: int) -> None:
        self.record(step)

    def record(self, step: int) -> None:
        model = self.run.learner.model
        model.train(self.training_mode)
        try:
            rows = list(self.measure())
        except FloatingPointError:
            # Curvature can overflow before the loss does. Only the loop decides that a run ends.
            rows = [{"converged": False}]
        finally:
            model.train()
        self.run.records[self.label] += [{"step": step, **row} for row in rows]
