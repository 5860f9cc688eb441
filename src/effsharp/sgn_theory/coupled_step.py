"""Both sides of Lemmas 3, 5 and 7 at one step of two coupled runs, from dense matrices."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from effsharp.optim.sgn.projection import project
from effsharp.sgn_theory import stability
from effsharp.sgn_theory.constants import Constants
from effsharp.sgn_theory.setting import Setting


@dataclass(frozen=True)
class CoupledStep:
    """Step k. Each pair holds the first run's value, then its neighbour's."""

    offsets: Sequence[Tensor]
    """w_k − w₀."""
    gradients: Sequence[Tensor]
    """The gradient of the first run's batch loss, at each run's weights."""
    metrics: Sequence[Tensor]
    """H_k."""
    distance: float
    """‖Δ_k‖ in H̄_{k−1}."""

    def lemmas(self, c: Constants, s: Setting, mu: float) -> dict[str, float]:
        """Each lemma's left side, and under `NAME_bound` its right side as printed."""
        own, other = self.metrics
        mean, radius = (own + other) / 2, c.diameter / 2
        inverse, mean_inverse = (
            torch.cholesky_inverse(torch.linalg.cholesky(m)) for m in (own, mean)
        )
        apart, change = torch.sub(*self.offsets), torch.sub(*self.gradients)
        difference = torch.linalg.eigvalsh(own - other).abs().max().item()

        def norm(vector: Tensor) -> float:
            return math.sqrt(vector @ mean @ vector)

        free = self.offsets[0] - s.lr * inverse @ self.gradients[0]
        near, mean_near = (project(free, radius, m.mv) for m in (inverse, mean_inverse))
        smallest = torch.linalg.eigvalsh(mean)[0].item()
        farthest, nearest = free.norm().item() + radius, (free - near).norm().item()
        alignment = (change @ apart).item()
        return {
            "lemma_3": norm(apart - s.lr * mean_inverse @ change),
            "lemma_3_bound": self.distance + stability.expansion(c, s, mu),
            "metric_difference": difference,
            "lemma_5": norm(near - mean_near),
            "lemma_5_bound": stability.projection_mismatch(difference, smallest, farthest),
            "lemma_5_sharper_bound": stability.projection_mismatch(difference, smallest, nearest),
            "lemma_7": (change @ change).item(),
            "lemma_7_bound": stability.cocoercivity(c, s.batch, alignment, apart.norm().item()),
        }
