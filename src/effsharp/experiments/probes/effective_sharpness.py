"""S_eff = λ_max(P⁻¹H) at θ_t, for the P with which the run's own optimizer steps from θ_t."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from effsharp.errors import InputError
from effsharp.experiments.loop.state import Observer, Row, Run
from effsharp.experiments.probes._after_update import AfterUpdate
from effsharp.experiments.probes.sharpness import Settings as Sharpness
from effsharp.experiments.specs.components import CurvatureProbe, Outline

_REMEDY = "use `probes: [sharpness]`, or list the other methods under `only`"


class _Eigenvalue(NamedTuple):
    value: float
    error: float
    converged: bool

    def times(self, factor: float) -> _Eigenvalue:
        return _Eigenvalue(self.value * factor, self.error * factor, self.converged)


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
            stability_threshold,
            uniform_inverse,
        )
        from effsharp.curvature.vectors import Layout, trainable

        try:
            stability_threshold(run.learner.optimizer)
        except TypeError as error:
            raise InputError(f"Cannot measure S_eff: {error} Otherwise {_REMEDY}.") from None
        size = len(run.dataset.train[0])
        measured, stepped = self.samples or size, run.spec.batch_size or size
        scale = measured / stepped if run.spec.loss == "half_squares" else 1.0

        def solved() -> _Eigenvalue:
            objective, start = run.objective(self.samples), run.probe_state.get(label)
            optimizer = run.learner.optimizer
            found = effective_sharpness(*objective, optimizer, tol=self.tol, start=start)
            if self.samples is None and found.vector is not None:
                run.probe_state[label] = found.vector
            return _Eigenvalue(found.value, found.error, found.converged)

        def measure() -> Iterator[Row]:
            learner, known = run.learner, self._recorded_sharpness(run)
            # Where P⁻¹ = cI, as for GD and SP-GD, one solve gives both eigenvalues.
            factor = None
            if known or self.raw:
                factor = uniform_inverse(learner.optimizer, Layout(trainable(learner.model)))
            found = known.times(factor) if known and factor else solved()
            row = {
                "s_eff": found.value,
                "error": found.error,
                "converged": found.converged,
                "threshold": scale * stability_threshold(learner.optimizer, learner.last_lr),
                "clip_factor": learner.clip_factor(),
            }
            if self.raw:
                known = known or (found.times(1 / factor) if factor else None)
                plain = known or sharpness(*run.objective(self.samples), tol=self.tol)
                row |= {"sharpness": plain.value, "sharpness_error": plain.error}
                row["converged"] = found.converged and plain.converged
            yield row

        return AfterUpdate(run, label, self, measure, self.mode == "train")

    def _recorded_sharpness(self, run: Run) -> _Eigenvalue | None:
        """λ_max(H), if another probe has just found it for the same H, and as accurately."""
        for label, probe in run.spec.probes.items():
            if isinstance(probe, Sharpness) and probe.tol <= self.tol:
                is_same = (probe.samples, probe.mode) == (self.samples, self.mode)
                for row in run.records.get(label, [])[-1:]:
                    if is_same and row["step"] == run.step and row["converged"]:
                        return _Eigenvalue(float(row["sharpness"]), float(row["error"]), True)
        return None
