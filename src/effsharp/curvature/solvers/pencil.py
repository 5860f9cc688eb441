"""The eigenproblem Av = λPv, in the coordinates that suit its P."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from effsharp.curvature.errors import NonFiniteError
from effsharp.curvature.solvers.conjugate_gradients import ConjugateGradients
from effsharp.curvature.solvers.preconditioner import Diagonal, Preconditioner
from effsharp.curvature.vectors import Layout

Audit = Callable[[Tensor, Tensor, float, float, Callable[[Tensor], float]], float]


class Pencil:
    """A symmetric A given by its products, and a positive definite P given by its solve.

    A diagonal P is absorbed, as P^(-1/2) A P^(-1/2), which halves the solver's memory. Any other
    P stays as the `metric`: then each vector q goes with its dual p = Pq, both in float64, as
    `wide` has them.
    `audit` tells what the errors of A and P themselves add to an eigenvalue's.
    """

    def __init__(
        self,
        product: Callable[[Tensor], Tensor],
        layout: Layout,
        preconditioner: Preconditioner | None = None,
        audit: Audit | None = None,
    ) -> None:
        self._product, self.layout, self._audit = product, layout, audit
        self._root, self.metric = None, preconditioner
        if isinstance(preconditioner, Diagonal):
            self._root, self.metric = layout.cast(preconditioner.inverse).sqrt(), None
        self.wide = layout if self.metric is None else layout.widened(torch.float64)
        self.own_products = 0

    def begin(self, tol: float) -> None:
        """Start counting afresh, for a result that is wanted to the relative accuracy `tol`."""
        self.own_products = 0
        if isinstance(self.metric, ConjugateGradients):
            self.metric.reset(tol / 20)

    @property
    def products(self) -> int:
        inner = self.metric.products if isinstance(self.metric, ConjugateGradients) else 0
        return self.own_products + inner

    @property
    def solve_error(self) -> float:
        """The worst relative error of a solve so far."""
        return self.metric.error if isinstance(self.metric, ConjugateGradients) else 0.0

    def product(self, vector: Tensor) -> Tensor:
        self.own_products += 1
        if self._root is None:
            return self.wide.cast(self._product(vector))
        return self._product(vector * self._root).mul_(self._root)

    def vector_of(self, dual: Tensor) -> Tensor:
        return (
            dual if self.metric is None else self.wide.cast(self.metric.solve(self.wide.cast(dual)))
        )

    def solve(self, dual: Tensor) -> tuple[Tensor, float]:
        """The vector that goes with `dual`, and its length in P's norm."""
        return (vector := self.vector_of(dual)), length_from(self.layout.dot(vector, dual))

    def doubt(self, vector: Tensor, dual: Tensor, value: float, target: float) -> float:
        """What the operators' own errors add to that of this eigenpair."""
        if self._audit is None:
            return 0.0
        if (root := self._root) is None:
            return self._audit(vector, dual, value, target, lambda r: self.solve(r)[1])
        dual = (dual / root).masked_fill_(root == 0, 0)
        return self._audit(vector * root, dual, value, target, lambda r: self.solve(r * root)[1])

    def apply(self, vector: Tensor) -> Tensor:
        """P⁻¹Av, in the coordinates of the weights."""
        self.own_products += 1
        image = self._product(vector)
        if self.metric is not None:
            return self.metric.solve(self.wide.cast(image))
        return image if self._root is None else image.mul_(self._root).mul_(self._root)

    def apply_transposed(self, vector: Tensor) -> Tensor:
        """AP⁻¹v, in the coordinates of the weights."""
        self.own_products += 1
        if self.metric is not None:
            return self._product(self.metric.solve(self.wide.cast(vector)))
        return self._product(vector if self._root is None else vector * self._root.square())

    def to_weights(self, vector: Tensor) -> Tensor:
        """An eigenvector in the coordinates of the weights, with unit Euclidean length."""
        vector = vector if self._root is None else vector * self._root
        return self.layout.cast(self.layout.agreed(vector / (self.layout.norm(vector) or 1.0)))

    def dual_of_eigenvector(self, vector: Tensor) -> Tensor:
        """The dual, up to scale, of an approximate eigenvector given in weight coordinates."""
        vector = self.wide.cast(vector.detach())
        if self.metric is not None:
            return self.product(vector)  # P itself is not at hand, but Av = λPv
        return vector if self._root is None else torch.where(self._root > 0, vector / self._root, 0)

    def noise(self, generator: torch.Generator) -> Tensor:
        """A standard normal vector, the same on every device and in every precision."""
        return self.wide.cast(self.wide.normal(generator))


def length_from(squared: float) -> float:
    if not math.isfinite(squared):
        raise NonFiniteError("the curvature or its preconditioner is not finite")
    if squared < 0:
        raise ValueError("the preconditioner is not positive definite: found vᵀP⁻¹v < 0")
    return math.sqrt(squared)
