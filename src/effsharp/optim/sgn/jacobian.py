"""The outputs of a model and their Jacobian."""

from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from effsharp.curvature.memory import require_memory
from effsharp.curvature.preconditioners.per_example import example_rows
from effsharp.curvature.products.batches import Batch
from effsharp.curvature.products.graph import Graph
from effsharp.curvature.products.losses import Loss
from effsharp.curvature.vectors import Layout


class Jacobian:
    """Of a batch's `output`, which is a vector if the model has one output per example."""

    def __init__(self, model: nn.Module, inputs: Any, layout: Layout) -> None:
        # Rows are checked against autograd to the model's precision, which may not be the metric's.
        batch, own = Batch.of((inputs, None)), Layout(layout.parameters, torch.float32)

        def total(output: Any, _: None) -> Tensor:
            if not isinstance(output, Tensor) or output.shape[:1] != (batch.rows,):
                output = one_per_example(output, batch.rows, "the model's output")
            return output.sum()

        with torch.enable_grad():
            self._graph = Graph.of(model, Loss(total), batch, own)
            output = self._graph.outputs[0].detach()
        self.output = output.flatten() if output.shape[1:] == (1,) else output

    def pieces(self) -> Iterator[Tensor]:
        """Its rows in float64: all examples' first output, then their second, and so on."""
        for column in range(self.output[0].numel()):
            unit = self.output.new_zeros(len(self.output), self.output[0].numel())
            unit[:, column] = 1
            with torch.enable_grad():
                chunks = list(example_rows(self._graph, [unit]))
            yield from (piece for rows in chunks for piece in rows.pieces())

    def whole(self) -> Tensor:
        self._require_room(self.output.numel())
        pieces = list(self.pieces())
        return pieces[0] if len(pieces) == 1 else torch.cat(pieces)

    def with_slopes(self, slopes: Tensor, may_reduce: bool) -> tuple[Tensor, Tensor]:
        """A and c with AᵀA = JᵀJ and Aᵀc = Jᵀℓ′, in no more rows than weights if `may_reduce`."""
        size, slopes = self._graph.layout.size, slopes.reshape(len(slopes), -1).T.flatten()
        if len(slopes) <= size or not may_reduce:
            return self.whole(), slopes
        self._require_room(3 * size)
        factor = _triangular(self.pieces(), slopes, size)
        return factor[:, :-1].contiguous(), factor[:, -1]

    def _require_room(self, rows: int) -> None:
        layout = self._graph.layout
        what = f"a Jacobian of {self.output.numel():,} rows of {layout.size:,} weights"
        require_memory(2 * 8 * rows * layout.size, layout.device, what, "Use a smaller batch.")


def _triangular(pieces: Iterable[Tensor], slopes: Tensor, size: int) -> Tensor:
    """R of [J ℓ′] = QR, without its last row."""
    stack, done = list[Tensor](), 0
    for piece in pieces:
        stack.append(torch.cat([piece, slopes[done : done + len(piece), None]], dim=1))
        done += len(piece)
        if sum(map(len, stack)) >= 2 * size or done == len(slopes):
            stack = [torch.linalg.qr(torch.cat(stack), mode="r").R[:size]]
    return stack[0]


def linearise(model: nn.Module, inputs: Any, layout: Layout) -> tuple[Tensor, Tensor]:
    """For one output per example: those B, in the model's precision, and their B × p Jacobian."""
    jacobian = Jacobian(model, inputs, layout)
    output = one_per_example(jacobian.output, len(jacobian.output), "the model's output")
    return output, jacobian.whole()


def one_per_example(values: Any, size: int, what: str) -> Tensor:
    """`values` as a vector. Broadcasting (B,) against (B, 1) would give a wrong loss in silence."""
    if not isinstance(values, Tensor):
        raise TypeError(f"{what} must be a tensor, got {type(values).__name__}")
    # A model that ends in squeeze() gives a scalar for a batch of one.
    if (values.shape or (1,)) not in ((size,), (size, 1)):
        raise ValueError(
            f"{what} must have one value per example, so the shape ({size},) or ({size}, 1), "
            f"got {tuple(values.shape)}"
        )
    return values.reshape(size)
