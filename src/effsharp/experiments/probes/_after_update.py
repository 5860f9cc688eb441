"""Measuring at θ_t with the P that steps from it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from effsharp.experiments.loop.state import Sampler
from effsharp.experiments.specs.components import CurvatureProbe

if TYPE_CHECKING:
    from torch import Tensor


class SteppingProbe(CurvatureProbe):
    """One that needs the optimizer's P."""

    @property
    def follows_update(self) -> bool:
        return True


class AfterUpdate(Sampler):
    """P is known only once the step is taken, so the measurement goes back to θ_t for H."""

    def __post_init__(self) -> None:
        super().__post_init__()
        # No P steps from θ_T, so the end of a run or of an epoch means its last update.
        if self.probe.unit == "epoch" or self.due == {self.run.spec.steps}:
            self.due = {step - 1 for step in self.due}

    def before_update(self, step: int) -> None:
        self._other = [tensor.detach().clone() for tensor in self._state()]
        self._rates = [group["lr"] for group in self.run.learner.optimizer.param_groups]

    def after_update(self, step: int) -> None:
        self._swap()
        self.record(step)
        self._swap()

    def _state(self) -> list[Tensor]:
        model = self.run.learner.model
        return [*model.parameters(), *model.buffers()]

    def _swap(self) -> None:
        for index, tensor in enumerate(self._state()):
            tensor.data, self._other[index] = self._other[index], tensor.data
        # A schedule has moved on, and some optimizers' P depends on the rate.
        for index, group in enumerate(self.run.learner.optimizer.param_groups):
            group["lr"], self._rates[index] = self._rates[index], group["lr"]
