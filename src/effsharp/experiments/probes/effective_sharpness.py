"""S_eff = λ_max(P⁻¹H) at θ_t, for the P with which the run's own optimizer steps from θ_t."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from pydantic import Field

from effsharp.experiments.components import PeriodicProbe
from effsharp.experiments.run import Observer, Row, Run, Sampler

if TYPE_CHECKING:
    from torch import Tensor


class Settings(PeriodicProbe):
    tol: float = Field(default=1e-4, gt=0, lt=1)

    def attach(self, run: Run, label: str) -> Observer:
        from effsharp.curvature.measure import effective_sharpness

        start: Tensor | None = None

        def measure() -> Iterator[Row]:
            nonlocal start
            found = effective_sharpness(
                *run.objective(), preconditioner=run.learner.optimizer, tol=self.tol, start=start
            )
            start = found.vector
            yield {"s_eff": found.value, "error": found.error, "converged": found.converged}

        return _AfterUpdate(run, label, self, measure)


class _AfterUpdate(Sampler):
    """P is known only once the step is taken, so the measurement goes back to θ_t for H."""

    def __post_init__(self) -> None:
        super().__post_init__()
        last = self.run.spec.steps
        if self.due == {last}:  # no P steps from θ_T
            self.due = {last - 1}

    def before_update(self, step: int) -> None:
        if step in self.due:
            self._other = [p.detach().clone() for p in self.run.learner.model.parameters()]

    def after_update(self, step: int) -> None:
        if step in self.due:
            self._swap_weights()
            self.record(step)
            self._swap_weights()

    def _swap_weights(self) -> None:
        for index, parameter in enumerate(self.run.learner.model.parameters()):
            parameter.data, self._other[index] = self._other[index], parameter.data
