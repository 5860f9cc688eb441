"""A Lanczos basis of bounded size, with thick restarts (Wu and Simon, 2000)."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from effsharp.curvature.devices import sent
from effsharp.curvature.memory import require_memory
from effsharp.curvature.solvers.pencil import Pencil, length_from
from effsharp.curvature.vectors import PIECE, dots, inner

Array = NDArray[np.float64]
VectorAndDual = tuple[Tensor, Tensor]

# The basis takes about this much, over all shards. It does not follow the free memory, so
# results do not either.
BASIS_BYTES = 3 * 10**9
MAX_BASIS = 64


class Krylov:
    """A P-orthonormal basis Q with AQ = PQC + β p eᵀ, kept orthogonal to the `locked` vectors.

    C is symmetric in exact arithmetic. Its lower triangle gives the Ritz pairs. What the upper
    triangle adds is evidence of rounding or of an inexact operator, and counts in their errors.
    `scale` is the size of the locked eigenvalues, whose rounding is in every product too. `most`
    sets the number of vectors.
    """

    def __init__(
        self,
        pencil: Pencil,
        start: Tensor,
        wanted: int,
        locked: Sequence[VectorAndDual],
        scale: float,
        most: int | None = None,
    ) -> None:
        self._pencil, self._locked, self._scale = pencil, locked, scale
        self._layout = layout = pencil.layout
        size, device, self._dimension = (
            layout.size,
            pencil.wide.device,
            layout.dimension - len(locked),
        )
        weight_bytes = pencil.wide.dtype.itemsize * (1 if pencil.metric is None else 2)
        affordable = min(BASIS_BYTES // (weight_bytes * layout.dimension), MAX_BASIS + 2 * wanted)
        self.capacity = min(most or max(affordable, wanted + wanted // 2 + 7), self._dimension)
        require_memory(
            (self.capacity + wanted + 2) * weight_bytes * size,
            device,
            f"a Lanczos basis of {self.capacity} vectors of {size:,} weights",
            "Ask for fewer eigenvalues, or freeze some parameters.",
        )
        self._basis = torch.empty(self.capacity, size, dtype=pencil.wide.dtype, device=device)
        self._duals = self._basis if pencil.metric is None else torch.empty_like(self._basis)
        self._matrix = np.zeros((self.capacity + 1, self.capacity))
        self.size = 0
        self._coupled_from = 0
        self._log_betas = 0.0
        self._discarded: list[float] = []
        self._set_next(start, [])
        if self._beta == 0:
            raise ValueError("the preconditioner is not positive definite: its solve returns zero")

    def step(self) -> None:
        """Add one vector, at the cost of one product and one solve."""
        j = self.size
        torch.div(self._next, self._beta, out=self._basis[j])
        if self._duals is not self._basis:
            torch.div(self._next_dual, self._beta, out=self._duals[j])
        del self._next, self._next_dual
        image = self._pencil.product(self._basis[j])
        # The recurrence first, then the whole basis to remove what rounding has left.
        found = []
        for low in (self._coupled_from, 0):
            found.append(self._layout.totals(dots(self._basis[low : j + 1], image)))
            image.addmv_(self._duals[low : j + 1].T, found[-1], alpha=-1)
        coefficients = self._set_next(image, found)
        self._matrix[self._coupled_from : j + 1, j] += coefficients[: -j - 1]
        self._matrix[: j + 1, j] += coefficients[-j - 1 :]
        self._matrix[j + 1, j] = self._beta
        self._log_betas += math.log(self._beta) if self._beta else -math.inf
        self.size, self._coupled_from = j + 1, j
        self.values, self._rotation = np.linalg.eigh(self._matrix[: j + 1, : j + 1], UPLO="L")
        self.radius = float(max(-self.values[0], self.values[-1]))

    @property
    def rounding(self) -> float:
        """The size of error that the products' precision allows."""
        return 4 * torch.finfo(self._pencil.layout.dtype).eps * max(self.radius, self._scale)

    @property
    def exhausted(self) -> bool:
        """Whether the basis spans an invariant subspace, so that no step can add to it."""
        return self.size == self._dimension or self._beta <= self.rounding

    def residual(self, index: int) -> float:
        """The part of a Ritz pair's residual that further steps can reduce."""
        return 0.0 if self.size == self._dimension else self._beta * abs(self._rotation[-1, index])

    def defect(self, index: int) -> float:
        """The part that they cannot."""
        vector = self._rotation[:, index]
        asymmetry = self._matrix[: self.size, : self.size] @ vector - self.values[index] * vector
        inexact_solves = self._pencil.solve_error * self.radius
        return max(float(np.linalg.norm(asymmetry)), self.rounding) + inexact_solves

    def excludes(self, value: float, component: float) -> bool:
        """Whether no eigenvector beyond `value` can have had `component` in the start.

        The next basis vector is χ(P⁻¹A)q₀/Πβ, where χ has a root at every Ritz value, kept or
        discarded. It has unit length, so each component of q₀ is at most Πβ/|χ(λ)|.
        """
        distances = np.abs(value - np.concatenate([self.values, self._discarded]))
        with np.errstate(divide="ignore"):
            return bool(np.log(distances).sum() - self._log_betas + math.log(component) > 0)

    def ritz_vector(self, index: int) -> VectorAndDual:
        weights = sent(self._rotation[:, index], self._basis)
        vector = weights @ self._basis[: self.size]
        return vector, vector if self._duals is self._basis else weights @ self._duals[: self.size]

    def restart(self, keep: Sequence[int]) -> None:
        """Shrink the basis to the Ritz vectors `keep`, in place."""
        rotation, n, k = self._rotation[:, keep], self.size, len(keep)
        weights = sent(rotation.T, self._basis)
        for basis in {self._basis, self._duals}:
            for piece in basis.split(PIECE, dim=1):
                piece[:k] = weights @ piece[:n]
        asymmetry = rotation.T @ self._matrix[:n, :n] @ rotation
        self._matrix[:] = 0
        self._matrix[:k, :k] = np.diag(self.values[keep]) + np.triu(asymmetry - asymmetry.T, 1)
        self._matrix[k, :k] = self._beta * rotation[-1]
        self._discarded.extend(np.delete(self.values, keep))
        self.size, self._coupled_from = k, 0

    def _set_next(self, dual: Tensor, others: list[Tensor]) -> list[float]:
        """Gives the entries of `others`, which are read with β, for a step's one wait."""
        totals = self._layout.totals
        for locked, locked_dual in 2 * list(self._locked):  # one pass leaves its own rounding
            dual.addcmul_(locked_dual, totals(inner(locked, dual)).to(dual.dtype), value=-1)
        self._next, self._next_dual = self._pencil.vector_of(dual), dual
        squared = totals(inner(self._next, dual))
        *numbers, last = torch.cat([*others, squared[None]]).tolist()
        self._beta = length_from(last)
        return numbers
