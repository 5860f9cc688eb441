"""Stochastic Gauss–Newton with a cumulative metric (Cayci, eq. 4)."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from effsharp.curvature.devices import like, widened
from effsharp.curvature.errors import (
    NonFiniteError,
    require_choice,
    require_count,
    require_non_negative,
    require_positive,
)
from effsharp.curvature.products.borrowing.isolation import substituted
from effsharp.curvature.products.losses import LossFunction
from effsharp.curvature.solvers.preconditioner import Preconditioner
from effsharp.curvature.vectors import Layout
from effsharp.optim.sgn.jacobian import Jacobian
from effsharp.optim.sgn.metric import ExactMetric, Metric
from effsharp.optim.sgn.projection import project
from effsharp.optim.sgn.regression import checked_target, loss_and_slopes, require_summed
from effsharp.optim.sgn.row_store import RowStore
from effsharp.optim.sgn.sketch import SketchedMetric
from effsharp.optim.stepping import in_own_precision
from effsharp.optim.whole_model import WholeModelOptimizer, checked_batch, set_weights

FORMS = ("auto", "dense", "low_rank", "sketch")
_FIXED = ("damping", "form", "sketch_size", "memory_limit")


@dataclass(frozen=True)
class _Path:
    """What k steps have left behind: H_{k−1}/λ, w₀, and w₀ + … + w_{k−1}, all in float64."""

    metric: Metric
    centre: Tensor
    total: Tensor
    steps: int


class SGN(WholeModelOptimizer):
    """w ← π(w − ηH⁻¹Jᵀℓ′), where H = λI + αΣJᵀJ sums over this batch and all before it.

    J is the Jacobian of the model's outputs. The loss is summed over the batch.
    Only η/α and λ/α affect the iterates.

    Args:
        lr, alpha, damping: η, α and λ.
        radius: π is the projection, in H's norm, onto the ball of this radius about the weights
            at the first step. With `None` there is no projection.
        loss_fn: `loss_fn(output, target)` giving each example's loss or their sum. For one
            output it gets two vectors. The default is half the squared error.
        form: How H is held: exactly as "dense" or "low_rank", or approximately as a "sketch".
            "auto" is low-rank until there are as many rows as weights, and then dense.
        sketch_size: The number of directions that a sketch keeps.
        memory_limit: The most bytes that H may take. A step beyond it raises `MemoryError`.
    """

    _averaging = False
    _saved = "_loss_fn", "_fixed", "_path"

    def __init__(
        self,
        model: nn.Module,
        lr: float = 2.0,
        alpha: float = 1.0,
        damping: float = 1.0,
        radius: float | None = None,
        *,
        loss_fn: LossFunction | None = None,
        form: str = "auto",
        sketch_size: int = 32,
        memory_limit: float = 2e9,
    ) -> None:
        require_positive(lr=lr, alpha=alpha, damping=damping, memory_limit=memory_limit)
        require_positive(radius=1 if radius is None else radius)
        require_choice("form", form, FORMS)
        require_count(sketch_size=sketch_size)
        require_summed(loss_fn)
        self._loss_fn = loss_fn
        self._fixed: dict[str, Any] = dict(
            zip(_FIXED, (damping, form, sketch_size, memory_limit), strict=True)
        )
        self._path: _Path | None = None
        super().__init__(model, {"lr": lr, "alpha": alpha, "radius": radius, **self._fixed})

    def step(self, x: Any, y: Tensor) -> Tensor:  # type: ignore[override]
        """Take one step on a batch, and return its loss before the update."""
        with in_own_precision(self._model, x, y) as pair:
            return self._step(*pair)

    def _step(self, x: Any, y: Tensor) -> Tensor:
        lr, alpha, radius = self._step_settings()
        layout, damping = self._layout(), self._fixed["damping"]
        jacobian = Jacobian(self._model, checked_batch(x, y).inputs, layout)
        target = checked_target(y, jacobian.output, self._loss_fn)
        if self._path is None:
            require_summed(self._loss_fn, (jacobian.output, target))
        loss, slopes = loss_and_slopes(self._loss_fn, jacobian.output, target, layout.parameters)
        # A sketch shrinks by its number of rows, which must pass its size as the batch's would.
        may_reduce = self._fixed["form"] != "sketch" or layout.size > 2 * self._fixed["sketch_size"]
        block, slopes = jacobian.with_slopes(slopes, may_reduce)
        with torch.no_grad():
            weights = layout.flatten(layout.parameters)
            path = self._path or _Path(_identity(layout, self._fixed), weights, layout.zeros(), 0)
            scale = math.sqrt(alpha / damping)
            metric, direction = path.metric.extended(block.mul_(scale), slopes)
            moved = torch.add(weights, direction, alpha=-lr / (damping * scale))
            distance = torch.dist(moved, path.centre).item()
            if radius is not None and radius < distance < math.inf:
                moved = path.centre + project(moved - path.centre, radius, metric.solve)
            largest = min(torch.finfo(p.dtype).max for p in layout.parameters)
            if not (math.isfinite(distance) and moved.abs().max() <= largest):
                raise NonFiniteError("the step is not finite: training has diverged")
            self._path = _Path(metric.settled(), path.centre, path.total + weights, path.steps + 1)
            set_weights(layout, moved)
        return loss

    @property
    def form(self) -> str:
        """The form that holds H at present: "dense", "low_rank" or "sketch"."""
        return self._so_far("form").metric.form

    @property
    def log_determinant(self) -> float:
        """log det(H/λ), which is 0 before the first step. A sketch's is an upper bound."""
        return 0.0 if self._path is None else self._path.metric.log_determinant

    @property
    def slowing(self) -> float:
        """The number of batches in H, by which the latest step was shorter than one batch's."""
        return self._so_far("slowing").steps

    def preconditioner(self) -> Preconditioner:
        """P = H, from the latest step. The object follows the optimizer through later steps."""
        self._so_far("preconditioner")
        return _LatestMetric(self)

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Within this block, after k steps, the model has the weights (w₀ + … + w_{k−1})/k."""
        path, layout = self._so_far("averaged iterate"), self._layout()
        parts = zip(layout.parameters, layout.split(path.total / path.steps), strict=True)
        with substituted((p, like(part, p)) for p, part in parts):
            outer, self._averaging = self._averaging, True
            try:
                yield
            finally:
                self._averaging = outer

    def state_dict(self) -> dict[str, Any]:
        """A copy. H stays out of `state`, where torch would lower its precision."""
        saved = super().state_dict() | {"path": None}
        if (path := self._path) is not None:
            vectors = {"centre": path.centre.clone(), "total": path.total.clone()}
            saved["path"] = {"metric": path.metric.state(), **vectors, "steps": path.steps}
        return saved

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if "path" not in state_dict:
            raise ValueError("this state was not saved by SGN: it has no metric")
        layout, path = self._layout(), None
        fixed = {name: state_dict["param_groups"][0][name] for name in _FIXED}
        if (saved := state_dict["path"]) is not None:
            self._require_size(len(saved["centre"]))
            centre, total = (saved[k].to(layout.device, copy=True) for k in ("centre", "total"))
            metric = _identity(layout, fixed).restored(saved["metric"])
            path = _Path(metric, centre, total, saved["steps"])
        super().load_state_dict(state_dict)
        self._fixed, self._path = fixed, path

    def _so_far(self, wanted: str) -> _Path:
        if self._path is None:
            raise ValueError(f"SGN has no {wanted} before its first step")
        return self._path

    def _step_settings(self) -> tuple[float, float, float | None]:
        """The settings that a scheduler may have changed."""
        (group,) = self.param_groups
        if self._averaging:
            raise RuntimeError("SGN cannot step while the model holds the averaged weights")
        for name, value in self._fixed.items():
            if group[name] != value:
                raise ValueError(f"{name} is part of the metric, and cannot change from {value!r}")
        self._require_trainable()
        radius = group["radius"]
        require_non_negative(lr=group["lr"])
        require_positive(alpha=group["alpha"], radius=1 if radius is None else radius)
        return float(group["lr"]), group["alpha"], radius


@dataclass(frozen=True)
class _LatestMetric:
    optimizer: SGN

    def solve(self, vector: Tensor) -> Tensor:
        metric = self.optimizer._so_far("preconditioner").metric
        return metric.solve(widened(vector)) / self.optimizer._fixed["damping"]


def _identity(layout: Layout, fixed: dict[str, Any]) -> Metric:
    empty = torch.empty(0, layout.size, dtype=torch.float64, device=layout.device)
    if fixed["form"] == "sketch":
        gram = empty.new_empty(0, 0)
        return SketchedMetric(
            RowStore(empty), fixed["sketch_size"], fixed["memory_limit"], gram, gram
        )
    dense_from = {"auto": layout.size, "dense": 1, "low_rank": None}[fixed["form"]]
    return ExactMetric(RowStore(empty), dense_from, fixed["memory_limit"])
