"""A batch's Gauss–Newton matrix as G = RᵀR."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from effsharp.curvature.errors import NonFiniteError
from effsharp.curvature.preconditioners.per_example import (
    Check,
    CoupledLossError,
    NonConvexLossError,
    example_rows,
    output_hessian_roots,
)
from effsharp.curvature.preconditioners.rows import Rows
from effsharp.curvature.products.graph import Graph
from effsharp.curvature.products.losses import Loss

# G is sampled only if its exact rows would cost this many multiplications.
_DEAR = 10**10
# A sample has at least this many rows for each weight.
_ROWS_PER_WEIGHT = 2
ROBUST = functional.l1_loss, functional.smooth_l1_loss, functional.huber_loss
_NOT_CONVEX = "GaussNewton needs a loss that is convex in the model's outputs, and this one is not"


@dataclass(frozen=True)
class _Part:
    """Outputs with a root of the loss's curvature for each example, as a matrix or a diagonal."""

    graph: Graph
    root: Tensor

    def cotangents(self, mixture: Tensor) -> list[Tensor]:
        mixed = self.root * mixture if self.root.ndim == 2 else (self.root @ mixture[..., None])
        widths = [f.numel() // self.graph.size for f in self.graph.outputs]
        return list(mixed.flatten(1).split(widths, dim=1))


class Factor:
    """R has a row for each example and output.

    Where that is dear and `may_sample`, each example has fewer rows, which are sums of its own with
    random signs. RᵀR is then G on average.
    """

    def __init__(self, graph: Graph, loss: Loss, target: Tensor, may_sample: bool) -> None:
        self._parts = _parts(graph, loss, target)
        self.count = sum(part.root.shape[:2].numel() for part in self._parts)
        self.is_quadratic = all(
            p.root.ndim == 2 and 0 < p.root.min() == p.root.max() for p in self._parts
        )
        self._columns: float = math.inf
        size, examples = graph.layout.size, sum(part.graph.size for part in self._parts)
        if may_sample and self.count * size * min(self.count, size) > _DEAR:
            self._columns = math.ceil(_ROWS_PER_WEIGHT * size / examples)
            self.count = sum(part.graph.size * self._width(part) for part in self._parts)

    def rows(self, seed: int, check: Check) -> Iterator[Rows]:
        generator = torch.Generator().manual_seed(seed)
        for part in self._parts:
            shape, columns = part.root.shape[:2], self._width(part)
            for column in range(columns):
                # Each row mixes outputs of its own, so no row repeats another.
                mixture = (torch.arange(shape[1], device="cpu") % columns == column).expand(shape)
                if columns < shape[1]:
                    mixture = mixture * (
                        2 * torch.randint(2, shape, generator=generator, device="cpu") - 1
                    )
                cotangents = part.cotangents(mixture.to(part.root))
                yield from example_rows(part.graph, cotangents, check=check)

    def _width(self, part: _Part) -> int:
        return int(min(self._columns, part.root.shape[1]))


def require_fitting_loss(graph: Graph) -> None:
    loss, target = graph.loss_fn, graph.target
    graph.require_function_of_outputs(needs_metric=True)
    if loss.builtin in (functional.mse_loss, *ROBUST) and target.shape != graph.outputs[0].shape:
        raise ValueError(
            f"the target must have the output's shape {tuple(graph.outputs[0].shape)}, got "
            f"{tuple(target.shape)}: broadcasting would pair each output with other targets"
        )


def _parts(graph: Graph, loss: Loss, target: Tensor) -> list[_Part]:
    require_fitting_loss(graph)
    if loss.function is functional.mse_loss or type(loss.function) is nn.MSELoss:
        diagonals = [torch.full_like(graph.outputs[0], 2 if loss.is_sum else 2 / target.numel())]
    elif loss.builtin in ROBUST:
        diagonals = [_reweighted(graph.outputs[0].detach() - target, graph.slopes[0])]
    else:
        diagonals = _diagonals(graph.output_hessian, graph.outputs)
    if not diagonals:
        try:
            roots = output_hessian_roots(graph, remedy="Use a smaller batch.")
            columns = [torch.cat(list(root), dim=1) for root in roots]
        except NonConvexLossError:
            raise ValueError(_NOT_CONVEX) from None
        except CoupledLossError as error:
            raise ValueError(f"{error}. Use a mean or a sum of each example's loss.") from None
        return [_Part(graph, torch.stack(columns, dim=2))]
    is_whole = len(diagonals) == 1 and graph.has_rows_by_example(diagonals[0])
    graphs = [graph] if is_whole else map(graph.only, range(len(diagonals)))
    pairs = zip(graphs, diagonals, strict=True)
    return [_Part(each, each.by_example(d.clamp(min=0).sqrt())) for each, d in pairs if d.numel()]


def _diagonals(times: Callable[[list[Tensor]], list[Tensor]], like: list[Tensor]) -> list[Tensor]:
    """Of the loss's curvature in the outputs, or nothing if that is not diagonal."""
    diagonals = times([torch.ones_like(f) for f in like])
    if not all(d.isfinite().all() for d in diagonals):
        raise NonFiniteError("the loss's second derivative in the outputs is not finite")
    generator = torch.Generator().manual_seed(0)
    probes = [torch.randn(f.shape, generator=generator, device="cpu").to(f) for f in like]
    for image, probe, d in zip(times(probes), probes, diagonals, strict=True):
        if (image - probe * d).norm() > 100 * torch.finfo(d.dtype).eps * image.norm():
            return []
    for d in filter(Tensor.numel, diagonals):
        if d.min() < -math.sqrt(torch.finfo(d.dtype).eps) * d.abs().max():
            raise ValueError(_NOT_CONVEX)
    return diagonals


def _reweighted(errors: Tensor, slopes: Tensor) -> Tensor:
    """|ℓ′/r|, the curvature of the parabola that lies above a loss with straight flanks."""
    sizes = errors.abs()
    return slopes.abs() / sizes.clamp(min=1e-3 * sizes.median().item() or 1e-30)
