"""The four kinds of part that a run is made of.

A part is one module with a `Settings` class. Planning imports these modules, so they import torch
inside their methods only. A default is permanent: the hash of a run leaves defaults out.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import PositiveInt

from effsharp.experiments.validation import Schema

if TYPE_CHECKING:
    from torch import nn

    from effsharp.experiments.dataset import Dataset
    from effsharp.experiments.learner import Learner, Loss
    from effsharp.experiments.run import Observer, Run
    from effsharp.experiments.storage import DataFiles


class Component(Schema):
    package: ClassVar[str]
    revision: ClassVar[int] = 1
    """Raise it when the numerics change: no stored result then matches the new spec."""

    @property
    def name(self) -> str:
        return type(self).__module__.rpartition(".")[2]

    def describe(self) -> dict[str, Any]:
        return {"name": self.name, **self.model_dump(mode="json")}

    def identity(self) -> dict[str, Any]:
        """What enters the hash. Without defaults, so that a new field keeps old results valid."""
        changed = self.model_dump(mode="json", exclude_defaults=True)
        return {"name": self.name, "revision": self.revision, **changed}


class Data(Component):
    package = "data"
    files: ClassVar[DataFiles | None] = None
    losses: ClassVar[tuple[str, ...]]
    """The losses that fit its targets."""

    def identity(self) -> dict[str, Any]:
        source = {"source": dict(self.files.checksums)} if self.files else {}
        return super().identity() | source

    def shape(self) -> tuple[int, int]:
        """The number of inputs and of outputs."""
        raise NotImplementedError

    def load(self) -> Dataset:
        """Read or draw the data, from torch's global generator."""
        raise NotImplementedError


class Model(Component):
    package = "models"

    def build(self, inputs: int, outputs: int) -> nn.Module:
        """Draw the model in float32, from torch's global generator."""
        raise NotImplementedError


class Optimizer(Component):
    package = "optimizers"

    def build(self, model: nn.Module, loss_fn: Loss, steps: int) -> Learner:
        raise NotImplementedError


class Probe(Component):
    package = "probes"

    def needs(self) -> tuple[str, ...]:
        """The labels of the run's other probes that this one uses."""
        return ()

    def attach(self, run: Run, label: str) -> Observer:
        raise NotImplementedError


class PeriodicProbe(Probe):
    """A probe that measures at every `every`-th step and those in `at`; by default, the last."""

    every: PositiveInt | None = None
    at: tuple[int, ...] = ()
    """Negative steps count back from the run's length: −1 is just before the last update."""

    def due_steps(self, steps: int) -> set[int]:
        if self.every is None and not self.at:
            return {steps}
        periodic = range(0, steps + 1, self.every) if self.every else ()
        return {*periodic, *(step + steps if step < 0 else step for step in self.at)}
