"""Flat vectors over a list of parameters, and inner products that stay accurate at any length."""

import functools
import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

# BLAS sums float32 in float32, which loses three digits over 10⁸ terms. Long sums are therefore
# taken in pieces of this length and added in float64.
PIECE = 2**16


class Layout:
    """The order and shapes in which parameters are packed into one vector.

    Vectors have the parameters' own precision, but at least that of `dtype`.
    """

    def __init__(self, parameters: Iterable[Tensor], dtype: torch.dtype = torch.float32) -> None:
        self.parameters = list(parameters)
        if not self.parameters:
            raise ValueError("the model has no parameter that requires gradients")
        if any(p.is_complex() for p in self.parameters):
            raise ValueError("complex parameters are not supported")
        if len(devices := {p.device for p in self.parameters}) > 1:
            raise ValueError(f"the parameters must be on one device, found {devices}")
        self.device = devices.pop()
        self.dtype = functools.reduce(
            torch.promote_types, {p.dtype for p in self.parameters}, dtype
        )
        self.sizes = [p.numel() for p in self.parameters]
        self.size = sum(self.sizes)

    def zeros(self) -> Tensor:
        return torch.zeros(self.size, dtype=self.dtype, device=self.device)

    def flatten(self, tensors: Sequence[Tensor | None]) -> Tensor:
        """One vector from a tensor per parameter. `None` stands for zeros."""
        pieces = [
            torch.zeros(size, device=self.device) if tensor is None else _dense(tensor).reshape(-1)
            for tensor, size in zip(tensors, self.sizes, strict=True)
        ]
        return torch.cat(pieces).to(self.dtype)

    def split(self, vector: Tensor) -> list[Tensor]:
        """Views of `vector` in the shapes of the parameters."""
        pieces = vector.split_with_sizes(self.sizes)
        return [piece.view(p.shape) for piece, p in zip(pieces, self.parameters, strict=True)]


def trainable(model: nn.Module) -> list[Tensor]:
    return [p for p in model.parameters() if p.requires_grad]


def dot(a: Tensor, b: Tensor) -> float:
    if len(a) <= PIECE:
        return torch.dot(a.double(), b.double()).item()
    pairs = zip(a.split(PIECE), b.split(PIECE), strict=True)
    return torch.stack([torch.dot(x.double(), y.double()) for x, y in pairs]).sum().item()


def norm(vector: Tensor) -> float:
    return math.sqrt(dot(vector, vector))


def dots(rows: Tensor, vector: Tensor) -> Tensor:
    """`rows @ vector`, in their own precision."""
    if len(vector) <= PIECE:
        return torch.mv(rows, vector)
    pairs = zip(rows.split(PIECE, dim=1), vector.split(PIECE), strict=True)
    pieces = torch.stack([torch.mv(x, y) for x, y in pairs])
    return pieces.sum(0, dtype=torch.float64).to(vector.dtype)


def _dense(tensor: Tensor) -> Tensor:
    return tensor.to_dense() if tensor.is_sparse else tensor
