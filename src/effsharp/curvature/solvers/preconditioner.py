"""What the eigensolver needs from a preconditioner P, and from an optimizer that has one."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import torch
from torch import Tensor


@runtime_checkable
class Preconditioner(Protocol):
    """A symmetric positive definite matrix, known by its solve."""

    def solve(self, vector: Tensor) -> Tensor:
        """P⁻¹v for a flat vector of any floating dtype, which must be left unchanged."""


@runtime_checkable
class Covariance(Protocol):
    """A P that has a square root at hand."""

    def draw_gaussian(self, generator: torch.Generator) -> Tensor:
        """A draw from N(0, P)."""


@runtime_checkable
class PreconditionedOptimizer(Protocol):
    """An optimizer that steps along P⁻¹g, with heavy-ball momentum if its groups have any."""

    def preconditioner(self) -> Preconditioner:
        """The P of the latest step, over the parameters of `param_groups` in their order."""


@dataclass(frozen=True)
class Diagonal:
    """P⁻¹ = diag(inverse). A zero stands for a weight that the optimizer does not move."""

    inverse: Tensor

    def solve(self, vector: Tensor) -> Tensor:
        return vector * self.inverse


@dataclass(frozen=True)
class BlockDiagonal:
    """One preconditioner for each consecutive run of weights."""

    sizes: list[int]
    blocks: list[Preconditioner]

    def solve(self, vector: Tensor) -> Tensor:
        pairs = zip(self.blocks, vector.split(self.sizes), strict=True)
        return torch.cat([block.solve(part) for block, part in pairs])
