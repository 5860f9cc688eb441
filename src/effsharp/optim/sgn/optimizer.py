"""Stochastic Gauss–Newton with a cumulative metric (Cayci, eq. 4)."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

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
from effsharp.curvature.vectors import Layout, trainable
from effsharp.optim.sgn.jacobian import linearise
from effsharp.optim.sgn.metric import ExactMetric, Metric
from effsharp.optim.sgn.projection import project
from effsharp.optim.sgn.regression import checked_batch, loss_and_slopes, require_summed
from effsharp.optim.sgn.row_store import RowStore
from effsharp.optim.sgn.sketch import SketchedMetric

FORMS = ("auto", "dense", "low_rank", "sketch")
_FIXED = ("damping", "form", "sketch_size", "memory_limit")


@dataclass(frozen=True)
class _Path:
    """What k steps have left behind: H_{k−1}/λ, w₀, and w₀ + … + w_{k−1}, all in float64."""

    metric: Metric
    centre: Tensor
    total: Tensor
    steps: int


class SGN(Optimizer):
    """w ← π(w − ηH⁻¹Jᵀℓ′), where H = λI + αΣJᵀJ sums over this batch and all before it.

    J is the Jacobian of the model's outputs, one per example. The loss is summed over the batch.
    Only η/α and λ/α affect the iterates.

    Args:
        lr, alpha, damping: η, α and λ.
        radius: π is the projection, in H's norm, onto the ball of this radius about the weights
            at the first step. With `None` there is no projection.
        loss_fn: `loss_fn(output, target)` for two vectors, giving each example's loss or their
            sum. The default is half the squared error.
        form: How H is held: exactly as "dense" or "low_rank", or approximately as a "sketch".
            "auto" is low-rank until there are as many rows as weights, and then dense.
        sketch_size: The number of directions that a sketch keeps.
        memory_limit: The most bytes that H may take. A step beyond it raises `MemoryError`.
    """

    _averaging = False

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
        if not isinstance(model, nn.Module):
            raise TypeError(f"SGN takes the model itself, got {type(model).__name__}")
        require_positive(lr=lr, alpha=alpha, damping=damping, memory_limit=memory_limit)
        require_positive(radius=1 if radius is None else radius)
        require_choice("form", form, FORMS)
        require_count(sketch_size=sketch_size)
        require_summed(loss_fn)
        self._model, self._loss_fn = model, loss_fn
        self._fixed: dict[str, Any] = dict(
            zip(_FIXED, (damping, form, sketch_size, memory_limit), strict=True)
        )
        self._path: _Path | None = None
        defaults = {"lr": lr, "alpha": alpha, "radius": radius, **self._fixed}
        super().__init__(Layout(trainable(model)).parameters, defaults)

    def __getstate__(self) -> dict[str, Any]:
        names = ("_model", "_loss_fn", "_fixed", "_path")
        return {name: getattr(self, name) for name in names} | super().__getstate__()

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        if self.param_groups:
            raise ValueError("SGN's metric spans all of its weights, so it has one parameter group")
        super().add_param_group(param_group)

    def step(self, x: Any, y: Tensor) -> Tensor:  # type: ignore[override]
        """Take one step on a batch, and return its loss before the update."""
        lr, alpha, radius = self._step_settings()
        layout, damping = self._layout(), self._fixed["damping"]
        target = checked_batch(x, y)
        outputs, jacobian = linearise(self._model, x, layout)
        loss, slopes = loss_and_slopes(self._loss_fn, outputs, target, layout.parameters)
        with torch.no_grad():
            weights = layout.flatten(layout.parameters)
            path = self._path or _Path(_identity(layout, self._fixed), weights, layout.zeros(), 0)
            scale = math.sqrt(alpha / damping)
            metric, direction = path.metric.extended(jacobian.mul_(scale), slopes)
            moved = torch.add(weights, direction, alpha=-lr / (damping * scale))
            distance = torch.dist(moved, path.centre).item()
            if radius is not None and radius < distance < math.inf:
                moved = path.centre + project(moved - path.centre, radius, metric.solve)
            largest = min(torch.finfo(p.dtype).max for p in layout.parameters)
            if not (math.isfinite(distance) and moved.abs().max() <= largest):
                raise NonFiniteError("the step is not finite: training has diverged")
            self._path = _Path(metric.settled(), path.centre, path.total + weights, path.steps + 1)
            for p, part in zip(layout.parameters, layout.split(moved), strict=True):
                p.copy_(part)
        return loss

    @property
    def form(self) -> str:
        """The form that holds H at present: "dense", "low_rank" or "sketch"."""
        return self._so_far("form").metric.form

    @property
    def log_determinant(self) -> float:
        """log det(H/λ), which is 0 before the first step. A sketch's is an upper bound."""
        return 0.0 if self._path is None else self._path.metric.log_determinant

    def preconditioner(self) -> Preconditioner:
        """P = H, from the latest step. The object follows the optimizer through later steps."""
        self._so_far("preconditioner")
        return _LatestMetric(self)

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Within this block, after k steps, the model has the weights (w₀ + … + w_{k−1})/k."""
        path, layout = self._so_far("averaged iterate"), self._layout()
        parts = zip(layout.parameters, layout.split(path.total / path.steps), strict=True)
        with substituted((p, part.to(p.dtype)) for p, part in parts):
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
            if (size := len(saved["centre"])) != layout.size:
                raise ValueError(f"the state is of {size:,} weights, the model has {layout.size:,}")
            centre, total = (saved[k].to(layout.device, copy=True) for k in ("centre", "total"))
            metric = _identity(layout, fixed).restored(saved["metric"])
            path = _Path(metric, centre, total, saved["steps"])
        super().load_state_dict(state_dict)
        self._fixed, self._path = fixed, path

    def _layout(self) -> Layout:
        return Layout(self.param_groups[0]["params"], torch.float64)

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
        if not all(p.requires_grad for p in group["params"]):
            raise ValueError("a weight was frozen after SGN was made: make a new optimizer")
        radius = group["radius"]
        require_non_negative(lr=group["lr"])
        require_positive(alpha=group["alpha"], radius=1 if radius is None else radius)
        return float(group["lr"]), group["alpha"], radius


@dataclass(frozen=True)
class _LatestMetric:
    optimizer: SGN

    def solve(self, vector: Tensor) -> Tensor:
        metric = self.optimizer._so_far("preconditioner").metric
        return metric.solve(vector.double()) / self.optimizer._fixed["damping"]


def _identity(layout: Layout, fixed: dict[str, Any]) -> Metric:
    empty = torch.empty(0, layout.size, dtype=torch.float64, device=layout.device)
    if fixed["form"] == "sketch":
        gram = empty.new_empty(0, 0)
        return SketchedMetric(
            RowStore(empty), fixed["sketch_size"], fixed["memory_limit"], gram, gram
        )
    dense_from = {"auto": layout.size, "dense": 1, "low_rank": None}[fixed["form"]]
    return ExactMetric(RowStore(empty), dense_from, fixed["memory_limit"])
