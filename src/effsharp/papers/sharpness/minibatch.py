"""Effective sharpness on a mini-batch, beside a bound that is always finite. For small models."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from effsharp.curvature.bounds.dense import DenseCurvature


@dataclass(frozen=True)
class BatchBound:
    """With ξ_H = ‖H_B − H‖, ξ_F = ‖F_B − F‖ and μ_min the least eigenvalue of F + γI:

    s_eff = λ_max((F_B + γI)⁻¹H_B) ≤ bound = 1 + (ε + δ + ξ_H + ξ_F)/max(γ, μ_min − ξ_F).
    """

    s_eff: float
    bound: float
    xi_hessian: float
    xi_fisher: float
    mu_min: float


@dataclass(frozen=True)
class FullBatch:
    """The curvature on all the data, against which mini-batches are measured."""

    curvature: DenseCurvature
    damping: float

    def bound(self, batch: DenseCurvature) -> BatchBound:
        xi_hessian = _norm(batch.hessian - self.curvature.hessian)
        xi_fisher = _norm(batch.empirical_fisher - self.curvature.empirical_fisher)
        values, vectors = torch.linalg.eigh(batch.empirical_fisher)
        whitening = vectors * (values.clamp(min=0) + self.damping).rsqrt()
        s_eff = torch.linalg.eigvalsh(whitening.T @ batch.hessian @ whitening)[-1].item()
        floor = max(self.damping, self._mu_min - xi_fisher)
        bound = 1 + (self._epsilon_plus_delta + xi_hessian + xi_fisher) / floor
        return BatchBound(s_eff, bound, xi_hessian, xi_fisher, self._mu_min)

    @cached_property
    def _epsilon_plus_delta(self) -> float:
        full = self.curvature
        epsilon = _norm(full.hessian - full.gauss_newton)
        return epsilon + _norm(full.gauss_newton - full.empirical_fisher)

    @cached_property
    def _mu_min(self) -> float:
        return self.damping + max(
            torch.linalg.eigvalsh(self.curvature.empirical_fisher)[0].item(), 0
        )


def _norm(symmetric: Tensor) -> float:
    return torch.linalg.eigvalsh(symmetric).abs().max().item()
