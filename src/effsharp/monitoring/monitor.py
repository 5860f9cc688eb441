"""Watch sharpness and effective sharpness while a model trains."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from torch import Tensor, nn
from torch.optim import Optimizer

from effsharp.curvature.errors import (
    NonFiniteError,
    require_choice,
    require_count,
    require_positive,
    warn,
)
from effsharp.curvature.estimate import Estimate
from effsharp.curvature.measure import as_estimate
from effsharp.curvature.preconditioners.choice import build_pencil
from effsharp.curvature.preconditioners.of_optimizers import (
    is_unpreconditioned,
    reference_group,
    require_supported,
    stability_threshold,
)
from effsharp.curvature.products.batches import Data, as_batches
from effsharp.curvature.products.forward import Examples
from effsharp.curvature.products.isolation import substituted
from effsharp.curvature.products.losses import Loss, LossFunction, Reduction
from effsharp.curvature.products.objective import DERIVATIVES, Derivatives, Objective
from effsharp.curvature.solvers.lanczos import MAX_STEPS, Lanczos
from effsharp.curvature.solvers.tracking import Tracker
from effsharp.curvature.vectors import trainable

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

Row = dict[str, float]

# Every column, with the value that it has when nothing could be measured.
_BLANK_ROW: Row = {
    "step": 0,
    "loss": math.nan,
    "sharpness": math.nan,
    "s_eff": math.nan,
    "threshold": math.nan,
    "margin": math.nan,
    "lr": math.nan,
    "max_stable_lr": math.nan,
    "error": math.nan,
    "converged": False,
    "products": 0,
    "samples": 0,
    "differences": False,
}


class Monitor:
    """Hooks `optimizer.step`, and measures on `probe_data` at steps 0, `every`, 2 · `every`, …

    The row of step t pairs H(θₜ) with the P that steps from θₜ. Its `margin` is
    1 − s_eff/threshold, and `max_stable_lr` is the learning rate at which that would be zero.
    Training is bit-identical with and without a monitor.

    Args:
        callback: Called with each new row, a flat dict of numbers.
        raw_sharpness: Whether to solve for λ_max(H) too, where that takes a solve of its own.
        tol, seed, reduction, examples, derivatives, max_steps: As for `effective_sharpness`.

    Attributes:
        rows: The rows so far.
        step: The number of the next optimizer step. Set it when resuming a run.
    """

    def __init__(
        self,
        model: nn.Module,
        loss_fn: LossFunction,
        probe_data: Data,
        optimizer: Optimizer,
        every: int = 10,
        *,
        callback: Callable[[Row], Any] | None = None,
        raw_sharpness: bool = True,
        tol: float = 1e-3,
        seed: int = 0,
        reduction: Reduction = None,
        examples: Examples = None,
        derivatives: Derivatives = "auto",
        max_steps: int = MAX_STEPS,
    ) -> None:
        require_count(every=every, max_steps=max_steps)
        require_positive(tol=tol)
        require_choice("derivatives", derivatives, DERIVATIVES)
        require_supported(optimizer)
        Loss(loss_fn, reduction)  # a bad loss is refused here, not in the middle of training
        data = as_batches(probe_data)
        self._objective = lambda: Objective(
            model, loss_fn, data, reduction, seed, examples, derivatives, tol
        )
        self._model, self._optimizer, self._every = model, optimizer, every
        self._callback, self._raw_sharpness = callback, raw_sharpness
        self._tol, self._max_steps = tol, max_steps
        self._weights: list[tuple[Tensor, Tensor]] = []
        self._trackers: dict[str, Tracker] = defaultdict(Tracker)
        self.rows: list[Row] = []
        self.step = 0
        self._hooks = [
            optimizer.register_step_pre_hook(self._before_step),
            optimizer.register_step_post_hook(self._after_step),
        ]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop measuring. The rows stay."""
        for hook in self._hooks:
            hook.remove()
        self._weights.clear()
        self._trackers.clear()

    def to_frame(self) -> "DataFrame":
        from pandas import DataFrame

        return DataFrame(self.rows, columns=list(_BLANK_ROW))

    def plot(self) -> "Figure":
        """The loss, sharpness, and effective sharpness with its threshold, against the step."""
        from effsharp.monitoring.plot import plot_rows

        return plot_rows(self.to_frame())

    def _before_step(self, *_: object) -> None:
        # The P that steps from θₜ exists only after the step, so θₜ is kept until then.
        if self.step % self._every == 0:
            self._weights = [(p, p.detach().clone()) for p in trainable(self._model)]

    def _after_step(self, *_: object) -> None:
        step, self.step = self.step, self.step + 1
        weights, self._weights = self._weights, []
        if not weights:
            return
        row = _BLANK_ROW | {
            "step": step,
            "lr": float(reference_group(self._optimizer)["lr"]),
            "threshold": stability_threshold(self._optimizer),
        }
        try:
            with substituted(weights):
                self._measure(row)
        except NonFiniteError as error:
            # Whether to go on after divergence is for the training loop to decide.
            warn(f"Monitor has no measurement: {error}", RuntimeWarning)
        self.rows.append(row)
        if self._callback is not None:
            self._callback(dict(row))

    def _measure(self, row: Row) -> None:
        objective = self._objective()
        row.update(loss=objective.value(), samples=objective.samples)
        row["differences"] = objective.differences is not None
        effective = self._solve("s_eff", objective, self._optimizer)
        solves = [effective]
        if is_unpreconditioned(self._optimizer, objective.layout):
            row["sharpness"] = effective.value
        elif self._raw_sharpness:
            solves.append(self._solve("sharpness", objective, None))
            row["sharpness"] = solves[-1].value
        limit = stability_threshold(self._optimizer, lr=1.0)
        row.update(
            s_eff=effective.value,
            margin=1 - effective.value / row["threshold"],
            max_stable_lr=limit / effective.value if effective.value > 0 else math.inf,
            error=effective.error,
            converged=all(solve.converged for solve in solves),
            products=sum(solve.products for solve in solves),
        )

    def _solve(self, name: str, objective: Objective, optimizer: Optimizer | None) -> Estimate:
        # Fresh noise at each step, so that one unlucky draw cannot hide an eigenvalue for good.
        seed = objective.seed + self.step
        with objective.isolation:
            pencil = build_pencil(objective, "hessian", optimizer, damping=0.0)
            solver = Lanczos(pencil, self._tol, seed, self._max_steps)
            return as_estimate(self._trackers[name].solve(solver), solver, objective)
