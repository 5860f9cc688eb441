"""The monitor's margin at θ_t: it counts the batches' noise, weight decay and clipping."""

from collections.abc import Iterator
from typing import Literal

from effsharp.experiments.loop.state import Observer, Row, Run
from effsharp.experiments.probes._after_update import AfterUpdate
from effsharp.experiments.specs.components import CurvatureProbe

_COLUMNS = ("margin", "max_stable_lr", "noise", "noise_error", "converged")
_S_EFF_COLUMNS = ("s_eff", "threshold", "lr")


class Settings(CurvatureProbe):
    implied: bool = False
    """Set where a study gets this probe unasked. It then stays out of the run's hash."""
    with_s_eff: bool = False
    """Also record S_eff, its threshold after clipping, and the rate, at no further cost."""

    @property
    def is_hashed(self) -> bool:
        return not self.implied

    def attach(self, run: Run, label: str) -> Observer:
        from effsharp.curvature.products.objective import Objective
        from effsharp.curvature.solvers.lanczos import MAX_STEPS
        from effsharp.monitoring.assessment import BLANK_ROW, Assessor
        from effsharp.monitoring.training import Training

        size, learner = len(run.dataset.train[0]), run.learner
        reduction: Literal["sum"] | None = "sum" if run.spec.loss == "half_squares" else None

        def measure() -> Iterator[Row]:
            # An optimizer that clips by itself tells the assessor so.
            factor = learner.clip_factor() if learner.clip else None
            training = Training(run.spec.batch_size or size, size, clip_factor=factor)
            objective = Objective(*run.objective(self.samples), reduction, tol=self.tol)
            row = BLANK_ROW | {"step": run.step}
            # A new one each time, so that a resumed run has the same rows.
            Assessor([learner.optimizer], self.tol, MAX_STEPS, False).fill(row, objective, training)
            if learner.decay:  # which the optimizer does not know of
                decay = learner.decay / learner.slowing()
                row["max_stable_lr"] = 1 / (1 / row["max_stable_lr"] + decay / 2)
                row["margin"] = 1 - learner.last_lr / row["max_stable_lr"]
            yield {name: row[name] for name in _COLUMNS + _S_EFF_COLUMNS * self.with_s_eff}

        return AfterUpdate(run, label, self, measure, self.mode == "train")
