"""S_eff = λ_max(P⁻¹H) at θ_t, for the P with which the run's own optimizer steps from θ_t."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from effsharp.errors import InputError
from effsharp.experiments.loop.state import Observer, Row, Run, Sampler
from effsharp.experiments.specs.components import CurvatureProbe, Outline

if TYPE_CHECKING:
    from torch import Tensor


_REMEDY = "use `probes: [sharpness]`, or list the other methods under `only`"


class Settings(CurvatureProbe):
    """Also records that step's `threshold` with its momentum, and the `clip_factor` c ≤ 1.

    Clipping turns the step size into cη, so the clipped step is stable up to `threshold`/c.
    A summed loss is measured on m examples and stepped on b, so its threshold is m/b times higher.
    """

    raw: bool = False
    """Also measure λ_max(H), at the same weights and on the same examples."""

    def misfit(self, spec: Outline) -> str | None:
        if not spec.optimizer.has_preconditioner:
            return f"the preconditioner of {spec.optimizer.name} is not known, so {_REMEDY}"
        return None

    def attach(self, run: Run, label: str) -> Observer:
        from effsharp.curvature.measure import effective_sharpness, sharpness
        from effsharp.curvature.preconditioners.of_optimizers import (
            is_unpreconditioned,
            require_supported,
            stability_threshold,
        )
        from effsharp.curvature.vectors import Layout, trainable

        try:
            require_supported(run.learner.optimizer)
        except TypeError as error:
            raise InputError(f"Cannot measure S_eff: {error} Otherwise {_REMEDY}.") from None
        size = len(run.dataset.train[0])
        measured, stepped = self.samples or size, run.spec.batch_size or size
        scale = measured / stepped if run.spec.loss == "half_squares" else 1.0

        def measure() -> Iterator[Row]:
            learner, objective = run.learner, run.objective(self.samples)
            start = run.probe_state.get(label)
            found = effective_sharpness(*objective, learner.optimizer, tol=self.tol, start=start)
            if self.samples is None and found.vector is not None:
                run.probe_state[label] = found.vector
            row = {
                "s_eff": found.value,
                "error": found.error,
                "converged": found.converged,
                "threshold": scale * stability_threshold(learner.optimizer, learner.last_lr),
                "clip_factor": learner.clip_factor(),
            }
            if self.raw:
                same = is_unpreconditioned(learner.optimizer, Layout(trainable(learner.model)))
                plain = found if same else sharpness(*objective, tol=self.tol)
                row |= {"sharpness": plain.value, "sharpness_error": plain.error}
                row["converged"] = found.converged and plain.converged
            yield row

        return _AfterUpdate(run, label, self, measure, self.mode == "train")


class _AfterUpdate(Sampler):
    """P is known only once the step is taken, so the measurement goes back to θ_t for H."""

    def __post_init__(self) -> None:
        super().__post_init__()
        # No P steps from θ_T, so the end of a run or of an epoch means its last update.
        if self.probe.unit == "epoch" or self.due == {self.run.spec.steps}:
            self.due = {step - 1 for step in self.due}

    def before_update(self, step: int) -> None:
        self._other = [tensor.detach().clone() for tensor in self._state()]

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
