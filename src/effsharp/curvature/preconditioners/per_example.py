"""The rows Jᵢᵀuᵢ of each example i, from which both Fishers are built.

The fast path takes them all from one backward pass, layer by layer. It assumes that examples
do not interact and that weights are used only through their layers, so each result is checked
against autograd. When it does not fit, `matmul_rows` may, and otherwise every example gets a
backward pass of its own.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from effsharp.curvature.backward import pull_back
from effsharp.curvature.devices import float64_device, like, widened
from effsharp.curvature.errors import NonFiniteError
from effsharp.curvature.memory import require_memory
from effsharp.curvature.preconditioners.matmul_rows import MatmulRows
from effsharp.curvature.preconditioners.rows import Block, Outer, Rows, Stored
from effsharp.curvature.products.graph import Graph
from effsharp.curvature.products.layers import LayerCall, batch_statistics_layer, own_parameters
from effsharp.curvature.progress import Progress
from effsharp.curvature.supervision import supervised
from effsharp.curvature.vectors import dot

_CHUNK_BYTES = 2**28


class CoupledLossError(ValueError):
    """The loss is not a sum of terms that each depend on one example's output."""


class NonConvexLossError(ValueError):
    """The loss has negative curvature in the model's output."""


@dataclass
class Check:
    """Of the fast path. It takes a backward pass, which a caller may spare once it has passed."""

    is_due: bool = True
    has_failed: bool = False


def empirical_fisher_rows(graph: Graph) -> Iterator[Rows]:
    """One row per example, with F = RᵀR."""
    residuals, penalty = graph.shares
    scale = math.sqrt(graph.fisher_scale)
    shift = None if penalty is None else scale * penalty
    return example_rows(graph, [scale * r for r in residuals], shift)


def gauss_newton_rows(graph: Graph) -> Iterator[Rows]:
    """One row per example and output, with G = RᵀR."""
    for column in output_hessian_roots(graph):
        yield from example_rows(graph, column)


def output_hessian_roots(
    graph: Graph, remedy: str = "Use the empirical Fisher, or an optimizer as the preconditioner."
) -> Iterator[Sequence[Tensor]]:
    """Cotangents u¹, u², … with Σₖ uᵢᵏuᵢᵏᵀ = ∂²L/∂fᵢ² for each example i."""
    if not all(map(graph.has_rows_by_example, graph.outputs)):
        raise CoupledLossError("the model's outputs cannot be divided among the examples")
    widths = [graph.by_example(f).shape[1] for f in graph.outputs]
    width, layout = sum(widths), graph.layout
    device = float64_device(layout.device)
    require_memory(
        32 * graph.size * width**2,
        device,
        f"the loss's second derivatives in {width:,} outputs per example",
        remedy,
    )

    def curvature(tangent: Tensor) -> Tensor:
        images = graph.output_hessian(tangent.split(widths, dim=1))
        return widened(torch.cat([graph.by_example(image) for image in images], dim=1))

    units = torch.eye(width, dtype=torch.float64, device=device)
    blocks = torch.stack([curvature(unit.expand(graph.size, -1)) for unit in units], dim=2)
    if not blocks.isfinite().all():
        raise NonFiniteError("the loss's second derivative in the outputs is not finite")
    probe = _probe(graph, graph.size, width)
    # Any two examples differ in some bit of their index, and uncoupled ones give exact zeros.
    for bit in range((graph.size - 1).bit_length()):
        moved = torch.arange(graph.size, device=device) >> bit & 1 == 1
        if curvature(probe * moved[:, None])[~moved].any():
            raise CoupledLossError("the loss couples examples, so G has no per-example factors")
    values, vectors = torch.linalg.eigh(blocks)
    # A saturated softmax's curvature is a difference of terms of order one per example.
    eps = max(torch.finfo(kind).eps for kind in (layout.dtype, *(f.dtype for f in graph.outputs)))
    rounding = max(math.sqrt(eps) * values.abs().max().item(), 32 * eps / graph.fisher_scale)
    if values.min() < -rounding:
        raise NonConvexLossError(
            "the loss is not convex in the model's output, so G is not positive semidefinite. "
            "Use the empirical Fisher."
        )
    roots = vectors * values.clamp(min=0).sqrt()[:, None, :]
    for root in roots.unbind(2):
        yield (root if device == layout.device else layout.cast(root)).split(widths, dim=1)


def example_rows(
    graph: Graph,
    cotangents: Sequence[Tensor],
    shift: Tensor | None = None,
    check: Check | None = None,
) -> Iterator[Rows]:
    """Jᵢᵀuᵢ + `shift` for each example i, in chunks. Each cotangent has a row for each."""
    layout, by_products, check = graph.layout, True, check or Check()
    signals = _layer_signals(graph, cotangents)
    check.has_failed |= not signals
    stored = layout.size
    if shift is None:
        stored -= sum(call.layer.get_parameter("weight").numel() for call in _factored(signals))
    done = 0
    with Progress("per-example gradients", "examples", graph.size) as progress:
        while done < graph.size:
            step = max(1, _CHUNK_BYTES // (layout.dtype.itemsize * max(stored, 1)))
            chunk = slice(done, min(done + step, graph.size))
            if signals:
                rows = _layer_rows(graph, signals, chunk)
                if check.is_due:
                    rows = _checked(graph, cotangents, rows, chunk)
                if rows is None:
                    signals, stored, check.has_failed = [], 2 * layout.size, True
                    continue
                progress.advance(rows.count)
            elif by_products:
                products = MatmulRows(graph, cotangents)
                found = products.rows(chunk) if products.pays else None
                if (rows := _checked(graph, cotangents, found, chunk)) is None:
                    by_products, stored = False, layout.size
                    continue
                progress.advance(rows.count)
            else:
                rows = _one_by_one(graph, cotangents, chunk, progress)
            if shift is not None:
                parts = zip(rows.blocks, shift.to(rows.device).split(layout.sizes), strict=True)
                rows = Rows([Stored(block.dense() + part) for block, part in parts])
            yield rows
            done = chunk.stop


def _one_by_one(
    graph: Graph, cotangents: Sequence[Tensor], chunk: slice, progress: Progress
) -> Rows:
    layout = graph.layout
    matrix = graph.loss.new_empty(chunk.stop - chunk.start, layout.size, dtype=layout.dtype)
    for row, example in zip(matrix, range(chunk.start, chunk.stop), strict=True):
        selector = torch.arange(graph.size, device=layout.device)[:, None] == example
        row.copy_(graph.vjp([u * selector for u in cotangents]))
        progress.advance()
    return Rows([Stored(block) for block in matrix.split(layout.sizes, dim=1)])


Signals = list[tuple[LayerCall, Tensor]]


def _layer_signals(graph: Graph, cotangents: Sequence[Tensor]) -> Signals:
    """Each layer call with the gradient at its output, or nothing if the fast path cannot fit."""
    calls = graph.calls or []
    batched = all(t.shape[:1] == (graph.size,) for call in calls for t in (call.input, call.output))
    if not batched or batch_statistics_layer(graph.model) is not None:
        return []
    slopes = pull_back(graph.outputs, [c.output for c in calls], graph.like_outputs(cotangents))
    return [(call, slope) for call, slope in zip(calls, slopes, strict=True) if slope is not None]


def _is_plain_linear(call: LayerCall) -> bool:
    plain = type(call.layer) is nn.Linear and call.input.ndim == 2
    return plain and "weight" in own_parameters(call.layer)


def _factored(signals: Signals) -> list[LayerCall]:
    """The calls whose weight is used nowhere else, so that its rows stay outer products."""
    uses = [id(p) for call, _ in signals for p in own_parameters(call.layer).values()]
    return [c for c, _ in signals if _is_plain_linear(c) and uses.count(id(c.layer.weight)) == 1]


def _layer_rows(graph: Graph, signals: Signals, chunk: slice) -> Rows | None:
    blocks: dict[Tensor, Block] = {}
    for call, slope in signals:
        try:
            found = _call_blocks(call, slope[chunk], chunk)
        except (IndexError, RuntimeError, TypeError, ValueError):  # it does not run under vmap
            return None
        for name, parameter in own_parameters(call.layer).items():
            block, earlier = found[name], blocks.get(parameter)
            blocks[parameter] = Stored(earlier.dense() + block.dense()) if earlier else block
    count = chunk.stop - chunk.start
    zero = graph.loss.new_zeros(())
    return Rows(
        [blocks.get(p) or Stored(zero.expand(count, p.numel())) for p in graph.layout.parameters]
    )


def _checked(
    graph: Graph, cotangents: Sequence[Tensor], rows: Rows | None, chunk: slice
) -> Rows | None:
    """The rows, if a random sum of them is what autograd finds."""
    if rows is None:
        return None
    weights = torch.zeros(graph.size, 1, dtype=torch.float64, device=rows.device)
    weights[chunk] = _probe(graph, rows.count, 1)
    expected = graph.vjp([widened(u) * weights for u in cotangents])
    return rows if _agree(graph, rows.combine(weights[chunk, 0]), expected) else None


def _call_blocks(call: LayerCall, slope: Tensor, chunk: slice) -> dict[str, Block]:
    inputs = call.input[chunk]
    if _is_plain_linear(call):
        right = widened(inputs, copy=True)  # the caller may reuse its batch's memory
        return {"weight": Outer(widened(slope), right), "bias": Stored(slope)}

    def paired(weights: dict[str, Tensor], example: Tensor, cotangent: Tensor) -> Tensor:
        output = torch.func.functional_call(call.layer, weights, (example[None],))
        return (output[0] * cotangent).sum()

    weights = {name: p.detach() for name, p in own_parameters(call.layer).items()}
    with torch.no_grad():
        each = torch.vmap(torch.func.grad(paired), in_dims=(None, 0, 0))
        rows = supervised(each, weights, inputs, slope)
    return {name: Stored(row.reshape(len(inputs), -1)) for name, row in rows.items()}


def _probe(graph: Graph, *shape: int) -> Tensor:
    generator = torch.Generator().manual_seed(graph.size)
    noise = torch.randn(shape, generator=generator, dtype=torch.float64, device="cpu")
    return noise.to(float64_device(graph.layout.device))


def _agree(graph: Graph, found: Tensor, expected: Tensor) -> bool:
    if not math.isfinite(scale := dot(expected, expected)):
        raise NonFiniteError("the per-example gradients are not finite: training has diverged")
    difference = found - like(expected, found)
    return dot(difference, difference) <= (200 * torch.finfo(graph.layout.dtype).eps) ** 2 * scale
