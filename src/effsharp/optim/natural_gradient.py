"""Natural gradient descent with an exact damped Fisher."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from effsharp.curvature.devices import like
from effsharp.curvature.errors import NonFiniteError, require_choice, require_positive
from effsharp.curvature.preconditioners.fisher import DampedFisher, block_fisher, diagonal_fisher
from effsharp.curvature.preconditioners.per_example import empirical_fisher_rows, gauss_newton_rows
from effsharp.curvature.products.batches import Batch
from effsharp.curvature.products.graph import Graph
from effsharp.curvature.products.losses import Loss, LossFunction, Reduction
from effsharp.curvature.solvers.preconditioner import Preconditioner
from effsharp.curvature.vectors import Layout, trainable
from effsharp.optim.clipping import clip_factor
from effsharp.optim.stepping import in_own_precision, settle_reduction

FISHERS = ("empirical_fisher", "gauss_newton", "diagonal_fisher", "block_fisher")


class NaturalGradient(Optimizer):
    """θ ← θ − η (F + γI)⁻¹g, with F rebuilt from each batch.

    Args:
        fisher: The "empirical_fisher", its diagonal ("diagonal_fisher"), its per-layer blocks
            ("block_fisher"), or "gauss_newton".
        clip: The largest norm that (F + γI)⁻¹g may have.
        reduction: "mean" or "sum", for a loss that is not built in. By default it is measured.
    """

    clip_factor: Tensor | float = 1.0
    """What clipping multiplied the latest direction by."""

    def __init__(
        self,
        model: nn.Module,
        loss_fn: LossFunction,
        lr: float,
        damping: float,
        fisher: str = "empirical_fisher",
        clip: float | None = None,
        *,
        reduction: Reduction = None,
    ) -> None:
        require_positive(lr=lr, damping=damping, clip=1 if clip is None else clip)
        require_choice("fisher", fisher, FISHERS)
        self._model, self._loss = model, Loss(loss_fn, reduction)
        self._latest: Preconditioner | None = None
        defaults = {"lr": lr, "damping": damping, "fisher": fisher, "clip": clip}
        super().__init__(Layout(trainable(model)).parameters, defaults)

    def __getstate__(self) -> dict[str, Any]:
        own = ("_model", "_loss", "_latest")
        return super().__getstate__() | {name: getattr(self, name) for name in own}

    def step(self, x: Any, y: Any) -> Tensor:  # type: ignore[override]
        """Take one step on a batch, and return its loss before the update."""
        with in_own_precision(self._model, x, y) as pair:
            return self._step(Batch.of(pair))

    def _step(self, batch: Batch) -> Tensor:
        (group,) = self.param_groups
        layout = Layout(group["params"])
        if batch.is_empty:
            raise ValueError("the batch is empty")
        if group["fisher"] != "gauss_newton":
            settle_reduction(self._model, self._loss, batch, "the empirical Fisher")
        with torch.enable_grad():
            graph = Graph.of(self._model, self._loss, batch, layout)
            metric = self._damped_fisher(graph, group["fisher"], group["damping"])
            direction = metric.solve(graph.gradient())
        if group["clip"] is not None:
            self.clip_factor = clip_factor(direction, group["clip"])
            direction = direction * self.clip_factor
        if not direction.isfinite().all():
            raise NonFiniteError("the natural gradient is not finite: training has diverged")
        self._latest = metric
        with torch.no_grad():
            for p, part in zip(layout.parameters, layout.split(direction), strict=True):
                p.sub_(part if part.device == p.device else like(part, p), alpha=group["lr"])
        return graph.loss.detach()

    def preconditioner(self) -> Preconditioner:
        """P = F + γI, from the latest step. Clipping is not part of it."""
        if self._latest is None:
            raise ValueError("NaturalGradient has no preconditioner before its first step")
        return self._latest

    def _damped_fisher(self, graph: Graph, fisher: str, damping: float) -> Preconditioner:
        if fisher == "gauss_newton":
            count = sum(output.numel() for output in graph.outputs)
            return DampedFisher(gauss_newton_rows(graph), count, graph.layout, damping)
        rows = empirical_fisher_rows(graph)
        if fisher == "diagonal_fisher":
            return diagonal_fisher(rows, graph.layout, damping)
        if fisher == "block_fisher":
            return block_fisher(rows, graph.size, self._model, graph.layout, damping)
        return DampedFisher(rows, graph.size, graph.layout, damping)
