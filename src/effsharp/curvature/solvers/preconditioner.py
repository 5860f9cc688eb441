"""What the eigensolver needs from a preconditioner P, and from an optimizer that has one."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import torch
from torch import Tensor


@runtime_checkable
class Preconditioner(Protocol):
    """A symmetric positive definite matrix, known by its solve."""

    def solve(self, vector: Tensor) -> Tensor:
        """P⁻¹v for a flat vector of any floating dtype, which must be left unchanged.

        On a device without float64, a float64 vector lies on the CPU.
        """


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
        return vector * self.inverse.to(vector.device)

    def draw_pair(self, noise: Tensor, _: torch.Generator) -> tuple[Tensor, Tensor]:
        return (draw := noise * self.inverse.sqrt().to(noise.device)), draw


@dataclass(frozen=True)
class BlockDiagonal:
    """One preconditioner for each consecutive run of weights."""

    sizes: list[int]
    blocks: list[Preconditioner]

    def solve(self, vector: Tensor) -> Tensor:
        pairs = zip(self.blocks, vector.split(self.sizes), strict=True)
        return torch.cat([block.solve(part) for block, part in pairs])

    def draw_pair(self, noise: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        parts = zip(self.blocks, noise.split(self.sizes), strict=True)
        left, right = zip(*(draw_pair(*part, generator) for part in parts), strict=True)
        return torch.cat(left), torch.cat(right)


def draw_pair(
    metric: Preconditioner | None, noise: Tensor, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """Random a and b with E[abᵀ] = P⁻¹, from `noise` of covariance I.

    Where P has a root they are equal. (P⁻¹z, z) needs none, but makes for far noisier estimates.
    """
    if metric is None:
        return noise, noise
    if hasattr(metric, "draw_pair"):
        return metric.draw_pair(noise, generator)
    if isinstance(metric, Covariance):
        return (draw := metric.solve(metric.draw_gaussian(generator))), draw
    return metric.solve(noise), noise


def symmetric_root(matrix: Tensor) -> Tensor:
    """Of a positive semidefinite matrix, or of each in a stack."""
    values, vectors = torch.linalg.eigh(matrix)
    return (vectors * values.clamp(min=0).sqrt().unsqueeze(-2)) @ vectors.mT
