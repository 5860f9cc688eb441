"""Gauss–Newton steps with a metric that remembers earlier batches."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from effsharp.curvature.devices import widened
from effsharp.curvature.errors import (
    NonFiniteError,
    require_choice,
    require_count,
    require_non_negative,
    require_positive,
    warn,
)
from effsharp.curvature.preconditioners.per_example import Check
from effsharp.curvature.preconditioners.rows import Rows
from effsharp.curvature.products.batches import Batch
from effsharp.curvature.products.losses import Loss, LossFunction, Reduction
from effsharp.curvature.solvers.preconditioner import Preconditioner
from effsharp.optim.gauss_newton.factor import Factor
from effsharp.optim.gauss_newton.memory import (
    Metric,
    ResidualSpace,
    Sketch,
    Solve,
    WeightSpace,
    restored,
)
from effsharp.optim.gauss_newton.search import search
from effsharp.optim.gauss_newton.trial import ResidualModel, Residuals, Trial, mean_squares
from effsharp.optim.stepping import in_own_precision, settle_reduction
from effsharp.optim.whole_model import WholeModelOptimizer, checked_batch

FORMS = ("auto", "dense", "low_rank")
# Up to this many weights, a dense memory costs too little to give any of it up.
_SMALL_MODEL = 2048
# Steps average the noise of one more batch after this many.
_STEPS_PER_BATCH = 15
# The noise is the mean loss of about this many batches.
_BATCHES_PER_NOISE = 10
# The memory forgets nothing until it holds this many rows for each weight.
_ROWS_PER_WEIGHT = 4
# The damping starts high, and falls faster until it first has to rise.
_FIRST_RELAXATION, _RELAXATION = 10, 3
# Rows that were right at the first two steps are checked against autograd this seldom.
_STEPS_PER_CHECK = 16
_NO_CURVATURE = (
    "The loss has no curvature in the outputs here, so GaussNewton's step is a gradient step. "
    "For an absolute error, use nn.L1Loss()."
)


@dataclass(frozen=True)
class _State:
    """Of the latest step."""

    metric: Metric
    damping: float
    loss: float
    """Its batch's, after the step."""
    examples: int
    steps: int
    memory: float = 1.0
    shortening: float = 1.0
    relaxation: float = _RELAXATION
    trusts_rows: bool = False
    noise: float = 0.0
    worth: float = 0.0


def _noise_and_worth(state: _State | None, loss: float) -> tuple[float, float]:
    """vₖ, a running mean of a squared error, and Σⱼ vₖ/vⱼ over the earlier steps.

    The gradient's variance is proportional to v, so a step at a higher loss taught less than one
    does now. Counting it in full would slow a fit that is still gaining digits.
    """
    if state is None:
        return loss, 0.0
    noise = state.noise + (loss - state.noise) / _BATCHES_PER_NOISE
    return noise, (state.worth + 1) * (noise / state.noise if state.noise else 1)


@dataclass(frozen=True)
class _Inverse:
    inverse: Solve
    shortening: float

    def solve(self, vector: Tensor) -> Tensor:
        return self.inverse(widened(vector)) / self.shortening


class GaussNewton(WholeModelOptimizer):
    """θ ← θ − η(M + λI)⁻¹g/c, where M ← ρM + G remembers the batches' Gauss–Newton matrices.

    The memory and c grow as training goes on, which averages out the batches' noise. λ falls while
    steps lower the batch's loss as its quadratic model predicts, and rises until one does.

    Args:
        loss_fn: `loss_fn(output, target)`, a mean of convex terms. By default squared errors.
        residuals: In its place, `residuals(model, x, y)` gives a tensor or several. The loss is the
            sum of their mean squares. It may differentiate the model.
        lr: η, for a scheduler's sake.
        form: M is held whole if "dense". If "low_rank", the earlier batches are cut to `rank`
            directions. "auto" solves in the smaller space, and cuts only past 2,048 weights.
        exact: Never to sample G, which is done where its rows are many and dear.
        reduction: "mean" or "sum", for a loss that is not built in. By default it is measured.
    """

    _saved = "_loss", "_state"

    def __init__(
        self,
        model: nn.Module,
        loss_fn: LossFunction | None = None,
        *,
        residuals: Residuals | None = None,
        lr: float = 1.0,
        form: str = "auto",
        rank: int = 128,
        exact: bool = False,
        reduction: Reduction = None,
    ) -> None:
        require_positive(lr=lr)
        require_choice("form", form, FORMS)
        require_count(rank=rank)
        if not isinstance(exact, bool):
            raise TypeError(f"exact must be True or False, got {exact!r}")
        super().__init__(model, {"lr": lr, "form": form, "rank": rank, "exact": exact})
        if residuals is not None:
            if loss_fn is not None or not callable(residuals):
                raise TypeError("residuals must be a function (model, x, y), and replaces loss_fn")
            if reduction is not None:
                raise TypeError("residuals take no reduction: their loss is a mean")
            self._model, loss_fn = ResidualModel(model, residuals), mean_squares
            reduction = "mean"
        self._loss = Loss(functional.mse_loss if loss_fn is None else loss_fn, reduction)
        self._state: _State | None = None

    def step(self, x: Any, y: Any = None) -> Tensor:  # type: ignore[override]
        """Take one step on a batch, and return its loss before the update."""
        with in_own_precision(self._model, x, y) as pair:
            return self._step(*pair)

    def _step(self, x: Any, y: Any) -> Tensor:
        require_non_negative(lr=self.param_groups[0]["lr"])
        self._require_trainable()
        batch = checked_batch(x, y)
        if isinstance(self._model, ResidualModel):
            batch = Batch(((x, y),), None)
        elif self._loss.builtin and not isinstance(y, Tensor):
            raise TypeError(
                "step(x, y) needs the target y as a tensor, unless there are residuals="
            )
        elif self._loss.builtin and not self._loss.is_sum and not self._loss.denominator(y, 0):
            raise ValueError("every target of the batch is ignored, so it has no mean loss")
        settle_reduction(self._model, self._loss, batch)
        trial = Trial(self._model, self._loss, batch, layout := self._layout(torch.float32))
        try:
            with torch.enable_grad():
                self._state = self._advance(trial, y)
        except BaseException:
            trial.undo()
            raise
        return torch.tensor(trial.loss, dtype=trial.dtype, device=layout.device)

    @property
    def damping(self) -> float:
        """λ of the latest step."""
        return self._so_far("damping").damping

    @property
    def form(self) -> str:
        """How M is held at present: "dense" or "low_rank"."""
        return "dense" if isinstance(self._so_far("form").metric, WeightSpace) else "low_rank"

    @property
    def slowing(self) -> float:
        """mc, by which the latest step was shorter than one batch's."""
        state = self._so_far("slowing")
        return state.memory * state.shortening

    def preconditioner(self) -> Preconditioner:
        """P = c(M + λI), from the latest step."""
        state = self._so_far("preconditioner")
        if (inverse := state.metric.inverse(state.damping)) is None:
            raise NonFiniteError("the damping is lost to rounding")
        return _Inverse(inverse, state.shortening)

    def state_dict(self) -> dict[str, Any]:
        """A copy. M stays out of `state`, where torch would lower its precision."""
        saved = super().state_dict() | {"weights": self._layout().size, "latest": None}
        if (state := self._state) is not None:
            saved["latest"] = vars(state) | {"metric": state.metric.state()}
        return saved

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if "latest" not in state_dict:
            raise ValueError("this state was not saved by GaussNewton: it has no metric")
        self._require_size(state_dict["weights"])
        if (state := state_dict["latest"]) is not None:
            state = _State(**state | {"metric": restored(state["metric"], self._layout().device)})
        super().load_state_dict(state_dict)
        self._state = state

    def _so_far(self, wanted: str) -> _State:
        if self._state is None:
            raise ValueError(f"GaussNewton has no {wanted} before its first step")
        return self._state

    def _advance(self, trial: Trial, target: Any) -> _State:
        (group,), state, graph = self.param_groups, self._state, trial.graph()
        factor = Factor(graph, self._loss, target, may_sample=not group["exact"])
        if not (gradient := widened(graph.gradient())).isfinite().all():
            raise NonFiniteError("the gradient is not finite")
        steps = 0 if state is None else state.steps
        noise, worth = _noise_and_worth(state, trial.loss) if factor.is_quadratic else (0.0, steps)
        slowness = 1 + min(worth, steps) / _STEPS_PER_BATCH
        # A batch that comes again has no noise to average out, and its old G would only mislead.
        is_repeated = state is not None and state.loss == trial.loss != 0
        filling = min(steps + 1, _ROWS_PER_WEIGHT * len(gradient) / factor.count)
        # A memory that did all the slowing would keep old Jacobians, which bar the way out of flat
        # regions. So it does a part, and shorter steps do the rest.
        memory = 1.0 if is_repeated else max(math.sqrt(slowness), filling)
        shortening = 1.0 if is_repeated else max(slowness / memory, 1)
        # A short batch's mean counts for less than the others'.
        units = 1.0 if state is None or self._loss.is_sum else state.examples / graph.size
        check = Check(state is None or not state.trusts_rows or steps % _STEPS_PER_CHECK == 1)
        metric = self._metric(factor.rows(steps, check), factor.count, (1 - 1 / memory) * units)
        if not math.isfinite(metric.scale):
            raise NonFiniteError("the Gauss–Newton matrix is not finite")
        if state is None:
            trial.require_repeatable()
            if not metric.scale and gradient.any():
                warn(_NO_CURVATURE)
            damping, relaxation = metric.scale, float(_FIRST_RELAXATION)
        else:
            relaxation = state.relaxation
            damping = units * state.damping / (relaxation if gradient.any() else 1)
        # Where the loss flattens, a step that fits this batch can be far too long for the others.
        most = math.inf if factor.is_quadratic or is_repeated else abs(trial.loss) / slowness
        lr = float(group["lr"]) / shortening
        found = search(trial, metric, gradient, lr, damping or 1.0, most)
        return _State(
            metric,
            found.damping,
            found.loss,
            examples=graph.size,
            steps=steps + 1,
            memory=memory,
            shortening=shortening,
            relaxation=_RELAXATION if found.was_raised else relaxation,
            trusts_rows=not check.has_failed,
            noise=noise,
            worth=worth,
        )

    def _metric(self, rows: Iterable[Rows], count: int, fading: float) -> Metric:
        """ρM + G."""
        (group,), layout = self.param_groups, self._layout()
        earlier: WeightSpace | Sketch = Sketch(layout.zeros().expand(0, -1))
        if self._state is not None and fading:
            is_exact = group["form"] != "low_rank" and layout.size <= _SMALL_MODEL
            if isinstance(metric := self._state.metric, WeightSpace):
                earlier = metric
            else:
                earlier = metric.sketch(None if is_exact else group["rank"])
        if isinstance(earlier, Sketch):
            is_smaller = len(earlier.rows) + count < layout.size
            if group["form"] == "low_rank" or (group["form"] == "auto" and is_smaller):
                return ResidualSpace.of(earlier, fading, rows, count)
        return WeightSpace.of(earlier, fading, rows)
