"""The error that a Lanczos residual cannot show: that of the operators themselves.

Rounding and finite differences perturb A and P alike in every product, and a small damping
magnifies that. So an eigenpair is tried once more, on operators that err in another way.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import cast

import torch
from torch import Tensor

from effsharp.curvature.devices import like
from effsharp.curvature.products.objective import Objective
from effsharp.curvature.products.passes import MATRICES, Matrix
from effsharp.curvature.vectors import norm

# Rounding errors have been measured at up to about a quarter of these estimates.
_SAFETY = 4
# An estimate below this share of the tolerance is not worth a pass in float64.
_NEGLIGIBLE = 1 / 4


@dataclass(frozen=True)
class Audit:
    """For Av = λPv, with P the Fisher of this `name`, or one that is exact by definition."""

    objective: Objective
    matrix: Matrix
    name: str | None
    damping: float

    def __call__(
        self,
        vector: Tensor,
        dual: Tensor,
        value: float,
        target: float,
        size: Callable[[Tensor], float],
    ) -> float:
        """The absolute error to add. `dual` is Pv, vᵀPv = 1, and `size` is the norm of P⁻¹."""
        objective = self.objective
        with objective.isolation:
            of_factors, of_products = self._estimates(vector, value)
            other: Callable[[Matrix, Tensor], Tensor]
            if objective.differences is not None:
                # Halving the step removes three quarters of the truncation.
                other, factor = partial(objective.product_by, objective.differences.halved()), 2
            elif self._needs_float64(of_factors + of_products, value, target) and (
                twin := objective.in_float64()
            ):
                other, factor = twin.product, 1
            else:
                return of_factors + of_products
            own = objective.product(self.matrix, vector)
            objective.release()
            change = like(other(self.matrix, vector), vector).sub_(own.to(vector.device))
            if self.name in MATRICES:
                change -= value * (
                    like(other(cast(Matrix, self.name), vector), vector)
                    + self.damping * vector
                    - dual
                )
                of_factors = 0.0
            return factor * size(change) + of_factors

    def _needs_float64(self, estimate: float, value: float, target: float) -> bool:
        """The estimates miss the cancellation in a fit that is nearly perfect."""
        objective, eps = self.objective, torch.finfo(self.objective.layout.dtype).eps
        if objective.layout.dtype == torch.float64:
            return False
        loss = abs(objective.value()) / (objective.samples if objective.loss.is_sum else 1)
        cancels = objective.loss.may_saturate or self.name is not None
        allowed = _NEGLIGIBLE * target
        return estimate > allowed or (cancels and eps * abs(value) > allowed * min(loss, 1))

    def _estimates(self, vector: Tensor, value: float) -> tuple[float, float]:
        """What rounding may do to λ through P's factors, and through the products.

        Factors R with an error of ε‖R‖ move vᵀPv by ε‖R‖‖v‖. A matrix with an error of ε‖A‖ moves
        vᵀAv by ε‖A‖‖v‖². So does G's metric, whose entries are off by ε/N, with ‖Jv‖².
        """
        if self.name is None:
            return 0.0, 0.0
        objective, layout = self.objective, self.objective.layout
        squared = layout.dot(vector, vector)
        eps = torch.finfo(objective.layout.dtype).eps
        generator = torch.Generator().manual_seed(objective.seed)
        noise = layout.normal(generator)
        own = scale = layout.norm(objective.product(self.matrix, noise))  # about its Frobenius norm
        if self.name in ("empirical_fisher", "block_fisher"):
            scale = layout.norm(objective.product("empirical_fisher", noise))
        of_factors = _SAFETY * eps * math.sqrt(scale * squared) * abs(value)
        of_products = eps * own * squared
        if self.name == "gauss_newton" and objective.differences is None:
            motion = 0.0
            with layout.along(layout.cast(vector)) as (direction,):
                for graph in objective.graphs():
                    squares = (norm(tangent.flatten()) ** 2 for tangent in graph.jvp(direction))
                    motion += sum(squares) / graph.fisher_scale
            of_products += eps * objective.ranks.sum(motion) * abs(value)
        return of_factors, of_products
