"""Solves with a damped Fisher that is too large to factorise."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from effsharp.curvature.devices import widened
from effsharp.curvature.errors import NonFiniteError
from effsharp.curvature.progress import Progress
from effsharp.curvature.vectors import Layout

MAX_ITERATIONS = 5000


class ConjugateGradients:
    """P = A + γI for a positive semidefinite A that is known by its products.

    Since P ⪰ γI, a residual r bounds the error of z ≈ P⁻¹v by ‖r‖/√γ in P's norm. A solve ends
    once that is below `tol` · ‖z‖_P, and `error` is the worst such ratio since it was last reset.
    """

    def __init__(self, product: Callable[[Tensor], Tensor], damping: float, layout: Layout) -> None:
        self.product, self.damping, self._dot = product, damping, layout.dot
        self.reset(1e-6)

    def reset(self, tol: float) -> None:
        self.tol, self.error, self.products = tol, 0.0, 0

    def solve(self, vector: Tensor) -> Tensor:
        residual = widened(vector, copy=True)
        direction, solution = residual.clone(), torch.zeros_like(residual)
        squared, energy, error = self._dot(residual, residual), 0.0, 0.0
        if squared == 0:
            return solution
        with Progress("conjugate gradients", "products") as progress:
            for _ in range(MAX_ITERATIONS):
                image = widened(self.product(direction)).add_(direction, alpha=self.damping)
                self.products += 1
                if not math.isfinite(curvature := self._dot(direction, image)):
                    raise NonFiniteError("a product with the Fisher is not finite")
                if curvature <= 0:
                    raise ValueError(
                        "the damped Fisher is not positive definite: the loss is not convex in "
                        "the model's output, or the damping is lost to rounding"
                    )
                step = squared / curvature
                solution.add_(direction, alpha=step)
                residual.sub_(image, alpha=step)
                energy += step * squared  # ‖z‖_P²
                squared, previous = self._dot(residual, residual), squared
                error = math.sqrt(squared / (self.damping * energy))
                progress.advance(error=error)
                if error <= self.tol:
                    break
                direction.mul_(squared / previous).add_(residual)
        self.error = max(self.error, error)
        return solution
