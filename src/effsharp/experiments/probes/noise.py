"""The linear account at θ_t: S_eff, its threshold after clipping, and the batches' noise."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from effsharp.experiments.loop.state import Observer, Row, Run
from effsharp.experiments.probes._after_update import AfterUpdate, SteppingProbe
from effsharp.experiments.specs.components import CurvatureProbe

if TYPE_CHECKING:
    from effsharp.monitoring.linear.account import Limit
    from effsharp.monitoring.signs.probe import Probe

_COLUMNS = ("noise", "noise_error", "converged", "s_eff", "threshold", "lr")


class Settings(SteppingProbe):
    def attach(self, run: Run, label: str) -> Observer:
        from effsharp.monitoring.assessment import BLANK_ROW

        def measure() -> Iterator[Row]:
            fill_account(
                row := BLANK_ROW | {"step": run.step, "lr": run.learner.last_lr}, run, self
            )
            yield {name: row[name] for name in _COLUMNS}

        return AfterUpdate(run, label, self, measure, self.mode == "train")


def probe_on(run: Run, data: Any) -> Probe:
    from effsharp.monitoring.signs.probe import Probe

    is_sum = run.spec.loss == "half_squares"
    return Probe(run.learner.model, run.learner.loss_fn, [data], "sum" if is_sum else "mean")


def fill_account(row: dict[str, Any], run: Run, settings: CurvatureProbe) -> Limit:
    """As `Account.fill`. A new one serves each time, so that a resumed run has the same rows."""
    from effsharp.curvature.preconditioners.of_optimizers import Stepping
    from effsharp.monitoring.linear.account import Account
    from effsharp.monitoring.linear.training import Training

    size, learner = len(run.dataset.train[0]), run.learner
    # An optimizer that clips by itself tells the account so.
    factor, batch = learner.clip_factor() if learner.clip else None, run.spec.batch_size or size
    probe = probe_on(run, run.objective(settings.samples)[2])
    account = Account(probe, [learner.optimizer], settings.tol, raw_sharpness=False)
    limit = account.fill(row, Training(batch, size, summed=batch, clip_factor=factor))
    decay = learner.decay / learner.slowing()  # which the optimizer does not know of
    if decay and not math.isnan(row["threshold"]):
        row["threshold"] -= Stepping(learner.optimizer).limit * decay / 2 / row["clip_factor"]
    return limit._replace(rate=1 / (1 / limit.rate + decay / 2)) if limit.rate < math.inf else limit
