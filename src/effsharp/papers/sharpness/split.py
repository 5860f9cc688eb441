"""The split bound: λ_max(P⁻¹H) ≤ λ_max(P⁻¹G) + λ_max(P⁻¹Q), with Q = H − G."""

from dataclasses import dataclass

import torch
from torch import Tensor

from effsharp.curvature.preconditioners.choice import Fisher, damped_fisher
from effsharp.curvature.products.objective import Objective
from effsharp.curvature.solvers.lanczos import Lanczos
from effsharp.curvature.solvers.pencil import Pencil


@dataclass(frozen=True)
class SplitBound:
    """The two eigenvalues, and their sum with both residuals added."""

    gauss_newton_part: float
    residual_part: float
    split_bound: float
    converged: bool


def split_bound(objective: Objective, fisher: Fisher, damping: float, tol: float) -> SplitBound:
    """For P = F + γI, from products alone."""

    def gauss_newton(vector: Tensor) -> Tensor:
        return objective.product("gauss_newton", vector)

    def residual(vector: Tensor) -> Tensor:
        return objective.product("hessian", vector).sub_(gauss_newton(vector))

    with objective.isolation:
        metric = damped_fisher(objective, fisher, damping)
        first = Lanczos(Pencil(gauss_newton, objective.layout, metric), tol).extreme("largest")
        # Q is a difference, and is known no better than its terms are.
        floor = 32 * torch.finfo(objective.layout.dtype).eps * first.value
        solver = Lanczos(Pencil(residual, objective.layout, metric), tol, floor=floor)
        second = solver.extreme("largest")
    total = first.value + first.error + second.value + second.error
    return SplitBound(first.value, second.value, total, first.converged and second.converged)
