"""Gauss–Newton steps with a metric that remembers earlier batches."""

import math
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from effsharp.curvature.devices import widened
from effsharp.curvature.errors import (
    ConvergenceWarning,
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
from effsharp.curvature.products.borrowing.overrides import override
from effsharp.curvature.products.layers import batch_statistics_layer
from effsharp.curvature.products.losses import Loss, LossFunction, Reduction
from effsharp.curvature.products.passes import Passes
from effsharp.curvature.solvers.preconditioner import Preconditioner
from effsharp.optim.gauss_newton.factor import Factor
from effsharp.optim.gauss_newton.fitting.data import held_out_batches, training_batches
from effsharp.optim.gauss_newton.fitting.fit import Fit, fit, with_names
from effsharp.optim.gauss_newton.memory import (
    Metric,
    ResidualSpace,
    Sketch,
    Solve,
    WeightSpace,
    restored,
)
from effsharp.optim.gauss_newton.penalty import penalty_curvature
from effsharp.optim.gauss_newton.search import search
from effsharp.optim.gauss_newton.stationarity import Slope, output_size
from effsharp.optim.gauss_newton.trial import ResidualModel, Residuals, Trial, mean_squares
from effsharp.optim.gauss_newton.units import by_columns, is_network, network_units
from effsharp.optim.stepping import in_own_precision, settle_reduction
from effsharp.optim.whole_model import WholeModelOptimizer, checked_batch, set_weights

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
_STALLED = (
    "GaussNewton has stalled: its steps do not lower the loss, and yet the gradient is not zero. "
    "The loss may have a kink here, or need float64. fit may get further."
)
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
    scales: Tensor | None = None
    """The unit of each weight, in which M and λ are held. None is 1."""
    is_stalled: bool = False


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
    scales: Tensor | float

    def solve(self, vector: Tensor) -> Tensor:
        return self.scales * self.inverse(self.scales * widened(vector)) / self.shortening


def _is_flat(
    trial: Trial, size: float, metric: Metric, gradient: Tensor, scales: Tensor | None
) -> bool:
    diagonal = metric.diagonal() if scales is None else (metric.diagonal() / scales**2).nan_to_num()
    eps = torch.finfo(trial.dtype).eps
    return Slope.of(trial.loss, gradient, diagonal, trial.start, size, eps).is_flat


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

    _saved = "_loss", "_reduction", "_state"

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
        self._reduction = reduction
        self._state: _State | None = None

    def step(self, x: Any, y: Any = None) -> Tensor:  # type: ignore[override]
        """Take one step on a batch, and return its loss before the update."""
        with in_own_precision(self._model, x, y) as pair:
            return self._step(*pair)

    def _step(self, x: Any, y: Any) -> Tensor:
        require_non_negative(lr=self.param_groups[0]["lr"])
        self._require_trainable()
        batch = self._batch(x, y)
        if self._loss.builtin and not self._loss.is_sum and not self._loss.denominator(y, 0):
            raise ValueError("every target of the batch is ignored, so it has no mean loss")
        settle_reduction(self._model, self._loss, batch)
        trial = Trial(self._model, self._loss, batch, layout := self._layout(torch.float32))
        was_stalled = self.stalled
        try:
            with torch.enable_grad():
                self._state = self._advance(trial, x, y)
        except BaseException:
            trial.cancel()
            raise
        if self._state.is_stalled and not was_stalled:
            warn(_STALLED, ConvergenceWarning)
        return torch.tensor(trial.first_loss, dtype=trial.dtype, device=layout.device)

    def fit(
        self, x: Any, y: Any = None, validation: Any = None, *, max_steps: int | None = None
    ) -> Fit:
        """Minimise the loss on all the data, in evaluation mode, until it has converged.

        Args:
            x, y: The inputs and targets, or as `x` alone a loader of them.
            validation: A held-out `(x, y)` or loader. It chooses a ridge, and when to stop.
            max_steps: The most Jacobians: 2,000, or 200 for a network without `validation`.
        """
        self._require_trainable()
        require_count(max_steps=1 if max_steps is None else max_steps)
        if (name := batch_statistics_layer(self._model)) is not None:
            raise ValueError(
                f"fit needs one fixed function, but batch norm ({name}) is using batch statistics. "
                "Call model.eval() first, or train with step."
            )
        with ExitStack() as stack:
            for module in self._model.modules():
                override(stack, module, "training", False)
            data, held_out = self._passes(training_batches(x, y, self._batch)), None
            if validation is not None:
                held_out = self._passes(held_out_batches(validation, self._batch))
            weights, found = fit(data, held_out, max_steps)
        set_weights(self._layout(), weights)
        self._state = None
        model = self._model.model if isinstance(self._model, ResidualModel) else self._model
        return with_names(found, model)

    def _passes(self, data: Iterable[Batch]) -> Passes:
        return Passes(self._model, self._loss.function, data, self._reduction)

    def _batch(self, x: Any, y: Any = None) -> Batch:
        batch = checked_batch(x, y)
        if isinstance(self._model, ResidualModel):
            return Batch(((x, y),), None)
        if self._loss.builtin and not isinstance(y, Tensor):
            raise TypeError(
                "GaussNewton needs the target y as a tensor, unless there are residuals="
            )
        return batch

    @property
    def damping(self) -> float:
        """λ of the latest step."""
        return self._so_far("damping").damping

    @property
    def stalled(self) -> bool:
        """Whether the latest step gained nothing on a batch that came again, short of a minimum."""
        return self._state is not None and self._state.is_stalled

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
        return _Inverse(inverse, state.shortening, 1.0 if state.scales is None else state.scales)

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
            device, scales = self._layout().device, state.get("scales")
            own = {"scales": None if scales is None else scales.to(device, copy=True)}
            state = _State(**state | own | {"metric": restored(state["metric"], device)})
        super().load_state_dict(state_dict)
        self._state = state

    def _so_far(self, wanted: str) -> _State:
        if self._state is None:
            raise ValueError(f"GaussNewton has no {wanted} before its first step")
        return self._state

    def _advance(self, trial: Trial, inputs: Any, target: Any) -> _State:
        (group,), state, graph = self.param_groups, self._state, trial.graph()
        scales = None if state is None else state.scales
        is_new_network = state is None and is_network(graph.layout)
        if (
            is_new_network
            and not (own := network_units(graph, inputs, trial.graph_at)).are_ordinary
        ):
            scales, graph = own.scales, trial.graph_at(own.start)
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
        rows: Iterable[Rows] = factor.rows(steps, check)
        penalty = penalty_curvature(graph)
        is_formula = not is_network(graph.layout) and len(gradient) <= _SMALL_MODEL
        if is_formula and (state is None or scales is not None):  # a stored state may have none
            scales = by_columns(rows := list(rows), penalty, scales)
        metric = self._metric(rows, factor.count, (1 - 1 / memory) * units, scales, penalty)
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
        size = output_size(graph) if is_repeated else 0.0
        found = search(trial, metric, gradient, scales, lr, damping or 1.0, most)
        # Once it has stalled, a gain in the last digits is no way out.
        slack = self.stalled * 1000 * torch.finfo(trial.dtype).eps * abs(trial.loss)
        is_idle = is_repeated and lr > 0 and found.loss >= trial.loss - slack
        is_stalled = is_idle and not _is_flat(trial, size, metric, gradient, scales)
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
            scales=scales,
            is_stalled=is_stalled,
        )

    def _metric(
        self,
        rows: Iterable[Rows],
        count: int,
        fading: float,
        scales: Tensor | None,
        penalty: Tensor | None,
    ) -> Metric:
        """ρM + G, in the units of `scales`."""
        (group,), layout = self.param_groups, self._layout()
        earlier: WeightSpace | Sketch = Sketch(layout.zeros().expand(0, -1))
        if self._state is not None and fading:
            is_exact = group["form"] != "low_rank" and layout.size <= _SMALL_MODEL
            if isinstance(metric := self._state.metric, WeightSpace):
                earlier = metric
            else:
                earlier = metric.sketch(None if is_exact else group["rank"])
            if scales is not None and (before := self._state.scales) is not None:
                earlier = earlier.rescaled((scales / before).nan_to_num(1, 1))
        if scales is not None:
            rows = (chunk.scaled(scales) for chunk in rows)
            penalty = None if penalty is None else penalty * scales.square()
        if penalty is not None and group["form"] == "low_rank":
            raise ValueError('a penalty on the weights needs form="dense" or "auto"')
        if isinstance(earlier, Sketch) and penalty is None:
            is_smaller = len(earlier.rows) + count < layout.size
            if group["form"] == "low_rank" or (group["form"] == "auto" and is_smaller):
                return ResidualSpace.of(earlier, fading, rows, count)
        return WeightSpace.of(earlier, fading, rows, penalty)
