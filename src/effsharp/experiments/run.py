"""The state of a run in progress, and how probes watch it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import nn

    from effsharp.experiments.components import PeriodicProbe
    from effsharp.experiments.dataset import Dataset, Examples
    from effsharp.experiments.learner import Learner, Loss
    from effsharp.experiments.spec import RunSpec

Row = Mapping[str, float | int | bool | str]


@dataclass
class Run:
    spec: RunSpec
    dataset: Dataset
    learner: Learner
    records: defaultdict[str, list[Row]] = field(default_factory=lambda: defaultdict(list))
    cpu_seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))

    def objective(self) -> tuple[nn.Module, Loss, Examples]:
        """The model, the loss and the training data, as the library's functions take them."""
        return self.learner.model, self.learner.loss_fn, self.dataset.train


class Observer:
    """A probe attached to a run. It must leave the learner as it found it."""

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

    def __post_init__(self) -> None:
        self.due = self.probe.due_steps(self.run.spec.steps)

    def before_update(self, step: int) -> None:
        if step in self.due:
            self.record(step)

    def record(self, step: int) -> None:
        try:
            rows = list(self.measure())
        except FloatingPointError:
            # Curvature can overflow before the loss does. Only the loop decides that a run ends.
            rows = [{"converged": False}]
        self.run.records[self.label] += [{"step": step, **row} for row in rows]
