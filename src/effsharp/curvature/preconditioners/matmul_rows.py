"""Per-example gradients of a model that differentiates itself, as a physics-informed one does.

Its weights enter the graph outside their layers' calls, but still in products XW. Each row of such
an X belongs to one example, and adds an outer product to that example's gradient.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import GradientEdge

from effsharp.curvature.devices import widest_dtype
from effsharp.curvature.preconditioners.rows import Outer, Rows, Stored
from effsharp.curvature.products.graph import Graph
from effsharp.curvature.products.inspection import nodes_behind

# For each kind of product: what it has saved X as, and the places of the weight and the bias.
_PRODUCTS = {"MmBackward0": ("_saved_self", 1, None), "AddmmBackward0": ("_saved_mat1", 2, 0)}


@dataclass(frozen=True)
class _Use:
    node: Any
    parameter: Tensor
    is_bias: bool
    is_transposed: bool

    def terms(self, slope: Tensor, rows: Tensor) -> Tensor:
        """Of the parameter's gradient, from these rows of the product."""
        wide = widest_dtype(slope.device)
        if self.is_bias:
            return slope[rows].to(wide)
        x = getattr(self.node, _PRODUCTS[self.node.name()][0]).detach()
        pair = x[rows].to(wide), slope[rows].to(wide)
        return Outer(*(pair[::-1] if self.is_transposed else pair)).dense()


class MatmulRows:
    """The rows Jᵢᵀuᵢ for the `cotangents` u, which are yet to be checked against autograd."""

    def __init__(self, graph: Graph, cotangents: Sequence[Tensor]) -> None:
        self._graph, self._cotangents = graph, cotangents
        self._uses, self._others = _uses(graph)
        # Any other weight takes a pass of its own, as an example would.
        self.pays = bool(self._uses) and sum(p.numel() for p in self._others) < graph.size / 2

    def rows(self, chunk: slice) -> Rows:
        graph = self._graph
        zeros = graph.loss.new_zeros((), dtype=widest_dtype(graph.layout.device)).expand(
            chunk.stop - chunk.start, 1
        )
        blocks = {p: zeros.repeat(1, p.numel()) for p in graph.layout.parameters}
        for use, slope, owners in self._signals():
            rows = ((chunk.start <= owners) & (owners < chunk.stop)).nonzero()[:, 0]
            blocks[use.parameter].index_add_(0, owners[rows] - chunk.start, use.terms(slope, rows))
        unit = graph.layout.zeros()
        for p, part in zip(blocks, unit.split(graph.layout.sizes), strict=True):
            for index in range(len(part) if p in self._others else 0):
                part[index] = 1
                pairs = zip(self._cotangents, graph.jvp(unit), strict=True)
                blocks[p][:, index] = sum((u * graph.by_example(t))[chunk].sum(1) for u, t in pairs)
                part[index] = 0
        return Rows(list(map(Stored, blocks.values())))

    def _signals(self) -> Iterator[tuple[_Use, Tensor, Tensor]]:
        """Each use, the gradient at its product, and the example that each row belongs to."""
        size, slopes = self._graph.size, self._slopes(self._cotangents)
        examples = torch.arange(size, device=self._graph.layout.device)
        marked = slopes
        if any(slope is not None and len(slope) != size for slope in slopes):
            # With each example's cotangent times its number, a row grows by its owner's number.
            marked = self._slopes([u * examples[:, None] for u in self._cotangents])
        for use, slope, mark in zip(self._uses, slopes, marked, strict=True):
            if slope is not None and len(slope) == size:
                yield use, slope, examples
            elif slope is not None:
                wide = slope.to(widest_dtype(slope.device))
                growth = (mark * wide).sum(1) / wide.square().sum(1)
                yield use, slope, growth.nan_to_num(-1).round().long()

    def _slopes(self, cotangents: Sequence[Tensor]) -> Sequence[Any]:
        edges = [GradientEdge(use.node, 0) for use in self._uses]
        seeds = self._graph.like_outputs(cotangents)
        return torch.autograd.grad(
            self._graph.outputs, edges, seeds, retain_graph=True, allow_unused=True
        )


def _uses(graph: Graph) -> tuple[list[_Use], set[Tensor]]:
    """Those of the parameters that enter only through products, and the other parameters."""
    uses, others, parameters = [], set(), set(graph.layout.parameters)
    # In the order of the forward pass, so that sums round the same way every time.
    for node in sorted(nodes_behind(*graph.outputs), key=lambda node: node._sequence_nr()):
        if node.name() == "TBackward0":
            continue
        _, weight, bias = _PRODUCTS.get(node.name(), (None, None, None))
        for place, (source, _) in enumerate(node.next_functions):
            turns = 0
            while source is not None and source.name() == "TBackward0":
                source, turns = source.next_functions[0][0], turns + 1
            if (p := getattr(source, "variable", None)) is None or p not in parameters:
                continue
            is_bias = place == bias and p.shape == node._saved_mat2_sym_sizes[1:]
            if place == weight or is_bias:
                uses.append(_Use(node, p, is_bias, turns % 2 == 1))
            else:
                others.add(p)
    return [use for use in uses if use.parameter not in others], others
