"""Whole curvature matrices, and the bounds that need whole spectra. For small models only."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import torch
from torch import Tensor, nn

from effsharp.curvature.errors import NonFiniteError, require_choice, require_positive
from effsharp.curvature.fingerprint import Fingerprint
from effsharp.curvature.memory import require_memory
from effsharp.curvature.products.batches import Data
from effsharp.curvature.products.forward import Examples
from effsharp.curvature.products.losses import LossFunction, Reduction
from effsharp.curvature.products.objective import Derivatives, Objective
from effsharp.curvature.products.passes import Matrix
from effsharp.curvature.progress import Progress
from effsharp.plotting.display import Tabulated

# Columns times examples in one batched product: enough to amortise Python, and still in cache.
_BATCHED_EXAMPLES = 2**13
_TOL = 1e-7  # of finite differences


class DenseCurvature:
    """`hessian`, `gauss_newton` and `empirical_fisher` in float64, each computed on first use.

    Read them before the weights change.
    """

    def __init__(self, objective: Objective) -> None:
        self._objective, self._fingerprint = objective, Fingerprint(objective.model)
        self._require_memory(2)

    def __repr__(self) -> str:
        size = self._objective.layout.size
        return f"DenseCurvature: hessian, gauss_newton and empirical_fisher, each {size} × {size}"

    @cached_property
    def hessian(self) -> Tensor:
        return self._matrix("hessian")

    @cached_property
    def gauss_newton(self) -> Tensor:
        return self._matrix("gauss_newton")

    @cached_property
    def empirical_fisher(self) -> Tensor:
        return self._matrix("empirical_fisher")

    def _require_memory(self, matrices: int) -> None:
        layout = self._objective.layout
        require_memory(
            matrices * 8 * layout.size**2,
            layout.device,
            f"dense curvature of {layout.size:,} parameters",
            "Use stability_bounds or Curvature, which need products only.",
        )

    def _matrix(self, name: Matrix) -> Tensor:
        self._require_memory(2)
        self._fingerprint.require_same()
        objective, layout = self._objective, self._objective.layout
        objective.require_matrix(name)
        with objective.isolation, Progress(name, "columns") as progress:
            matrix = layout.zeros().new_zeros(layout.size, layout.size)
            if objective.differences is None:
                for graph in objective.graphs():
                    step = max(1, min(_BATCHED_EXAMPLES // graph.size, 256))
                    _add_columns(matrix, getattr(graph, name), step, progress)
            else:
                _add_columns(matrix, partial(objective.product, name), None, progress)
        if not matrix.isfinite().all():
            raise NonFiniteError(f"the {name} matrix is not finite")
        return (matrix + matrix.T).div_(2)


def _add_columns(
    matrix: Tensor, product: Callable[[Tensor], Tensor], batched: int | None, progress: Progress
) -> None:
    product(torch.zeros_like(matrix[0]))  # builds the graphs that it keeps, outside vmap
    for index, rows in enumerate(matrix.split(batched or 1)):
        units = torch.zeros_like(rows)
        units.diagonal(index * (batched or 1)).fill_(1)
        try:
            rows += torch.vmap(product)(units) if batched else product(units[0])
        except RuntimeError:  # some backward functions cannot be batched
            rows += torch.stack([product(unit) for unit in units])
        progress.advance(len(rows))


def dense_curvature(
    model: nn.Module,
    loss_fn: LossFunction,
    data: Data,
    *,
    seed: int = 0,
    reduction: Reduction = None,
    examples: Examples = None,
    derivatives: Derivatives = "auto",
) -> DenseCurvature:
    """The d × d curvature matrices, differentiated in float64 whatever the model's precision."""
    return DenseCurvature(
        Objective(model, loss_fn, data, reduction, seed, examples, derivatives, _TOL, torch.float64)
    )


@dataclass(frozen=True, repr=False)
class SpectralBounds(Tabulated):
    """What the spectra of Q = H − G, with eigenpairs (λᵢ, uᵢ), and of P = F + γI give.

    Attributes:
        alignment_upper: 1 + Σ|λᵢ| uᵢᵀP⁻¹uᵢ (eq. 12). An upper bound on S_eff if G = F.
        converse_lower: 1 + max(λ_min(Q), 0)/λ_max(P) (Proposition IV.6). A lower bound on S_eff
            only if G = F, Q is positive definite and γ = 0: with damping it can exceed S_eff.
        residual_min: λ_min(Q).
        residual_max: λ_max(Q).
        condition_number: λ_max(P)/λ_min(P).
        effective_rank: The exponential of the entropy of F's normalised eigenvalues, undamped.
    """

    alignment_upper: float
    converse_lower: float
    residual_min: float
    residual_max: float
    condition_number: float
    effective_rank: float


def spectral_bounds(
    curvature: DenseCurvature, damping: float, fisher: str = "empirical_fisher"
) -> SpectralBounds:
    """Evaluate the whole-spectrum bounds, with F the "empirical_fisher" or "gauss_newton"."""
    require_choice("fisher", fisher, ("empirical_fisher", "gauss_newton"))
    require_positive(damping=damping)
    return bounds_from_eigenpairs(
        curvature, damping, *torch.linalg.eigh(getattr(curvature, fisher))
    )


def bounds_from_eigenpairs(
    curvature: DenseCurvature, damping: float, values: Tensor, vectors: Tensor
) -> SpectralBounds:
    """For a caller that has decomposed F already."""
    residual, residual_vectors = torch.linalg.eigh(curvature.hessian - curvature.gauss_newton)
    noise = len(values) * torch.finfo(torch.float64).eps * values[-1]
    values = torch.where(values > noise, values, 0)
    damped = values + damping
    alignment = (residual_vectors.T @ vectors).square_()
    total = values.sum()
    return SpectralBounds(
        alignment_upper=1 + (residual.abs() @ alignment @ damped.reciprocal()).item(),
        converse_lower=1 + max(residual[0].item(), 0.0) / damped[-1].item(),
        residual_min=residual[0].item(),
        residual_max=residual[-1].item(),
        condition_number=(damped[-1] / damped[0]).item(),
        effective_rank=torch.special.entr(values / total).sum().exp().item() if total else 0.0,
    )
