"""A matrix R with one column per weight, such that a Fisher is RᵀR. All arithmetic is float64."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from effsharp.curvature.devices import float64_device
from effsharp.curvature.memory import require_memory

# Stored rows keep the model's precision, and this many entries at a time are widened.
_WIDENED_ENTRIES = 2**21


@dataclass(frozen=True)
class Stored:
    """The columns of one parameter, entry by entry."""

    matrix: Tensor

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return (self.matrix,)

    @property
    def width(self) -> int:
        return self.matrix.shape[1]

    def dense(self, start: int = 0, stop: int | None = None) -> Tensor:
        return self.matrix[start:stop]

    def times(self, vector: Tensor) -> Tensor:
        pairs = zip(self._pieces(), vector.split(self._step), strict=True)
        return torch.stack([piece @ part for piece, part in pairs]).sum(0)

    def combine(self, weights: Tensor) -> Tensor:
        return torch.cat([weights @ piece for piece in self._pieces()])

    def add_gram(self, gram: Tensor) -> None:
        for piece in self._pieces():
            gram.addmm_(piece, piece.T)

    def squares(self) -> Tensor:
        return torch.cat([piece.square().sum(0) for piece in self._pieces()])

    @property
    def _step(self) -> int:
        return max(256, _WIDENED_ENTRIES // len(self.matrix))

    def _pieces(self) -> Iterator[Tensor]:
        return (piece.double() for piece in self.matrix.split(self._step, dim=1))


@dataclass(frozen=True)
class Outer:
    """The columns of a linear layer's weight: row i is left[i] ⊗ right[i], never formed."""

    left: Tensor
    right: Tensor

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return (self.left, self.right)

    @property
    def width(self) -> int:
        return self.left.shape[1] * self.right.shape[1]

    def dense(self, start: int = 0, stop: int | None = None) -> Tensor:
        return (self.left[start:stop, :, None] * self.right[start:stop, None, :]).flatten(1)

    def times(self, vector: Tensor) -> Tensor:
        return (self.right @ vector.view(self.left.shape[1], -1).T).mul_(self.left).sum(1)

    def combine(self, weights: Tensor) -> Tensor:
        return ((self.left * weights[:, None]).T @ self.right).flatten()

    def add_gram(self, gram: Tensor) -> None:
        gram.addcmul_(self.left @ self.left.T, self.right @ self.right.T)

    def squares(self) -> Tensor:
        return (self.left.square().T @ self.right.square()).flatten()


Block = Stored | Outer


class Rows:
    """Some rows of R, as one block of columns per parameter."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.device = device = float64_device(blocks[0].tensors[0].device)
        self.blocks = [type(b)(*(t.to(device) for t in b.tensors)) for b in blocks]
        self.widths = [block.width for block in blocks]
        self.count = len(blocks[0].tensors[0])

    @classmethod
    def concatenate(cls, chunks: Iterable["Rows"], count: int) -> "Rows":
        """Stack chunks that have at most `count` rows in all."""
        columns: list[list[Block]] = []
        for chunk in chunks:
            row_size = sum(t[0].nbytes for block in chunk.blocks for t in block.tensors)
            require_memory(
                2 * row_size * count,  # stacking copies, and the Gram matrix is still to come
                chunk.device,
                f"{count:,} per-example gradients",
                "Use fewer examples, or a diagonal or K-FAC preconditioner.",
            )
            count -= chunk.count
            columns = columns or [[] for _ in chunk.blocks]
            for column, block in zip(columns, chunk.blocks, strict=True):
                column.append(block)
        return cls([_stack(columns.pop(0)) for _ in range(len(columns))])

    def times(self, vector: Tensor) -> Tensor:
        """Rv."""
        pairs = zip(self.blocks, vector.split(self.widths), strict=True)
        return torch.stack([block.times(part) for block, part in pairs]).sum(0)

    def combine(self, weights: Tensor) -> Tensor:
        """Rᵀw."""
        return torch.cat([block.combine(weights) for block in self.blocks])

    def squares(self) -> Tensor:
        """diag(RᵀR)."""
        return torch.cat([block.squares() for block in self.blocks])

    def scaled(self, factors: Tensor) -> "Rows":
        """R diag(`factors`)."""
        return Rows(list(map(_scaled, self.blocks, factors.split(self.widths))))

    def gram(self) -> Tensor:
        """RRᵀ."""
        gram = torch.zeros(self.count, self.count, dtype=torch.float64, device=self.device)
        for block in self.blocks:
            block.add_gram(gram)
        return gram

    def pieces(self, least: int = 256) -> Iterator[Tensor]:
        """R itself, some rows at a time."""
        step = max(least, _WIDENED_ENTRIES // sum(self.widths))
        for start in range(0, self.count, step):
            yield torch.cat([b.dense(start, start + step).double() for b in self.blocks], dim=1)

    def add_outer_products(self, matrix: Tensor) -> None:
        """matrix += RᵀR."""
        for piece in self.pieces():
            matrix.addmm_(piece.T, piece)


def _scaled(block: Block, factors: Tensor) -> Block:
    if isinstance(block, Outer):
        by_output = factors.view(block.left.shape[1], -1)
        if (by_output == by_output[0]).all():
            return Outer(block.left, block.right * by_output[0])
    return Stored(block.dense() * factors)


def _stack(blocks: list[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    if all(isinstance(block, Outer) for block in blocks):
        return Outer(*map(torch.cat, zip(*(block.tensors for block in blocks), strict=True)))
    return Stored(torch.cat([block.dense() for block in blocks]))
