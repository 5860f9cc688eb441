"""Natural gradient descent."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from pydantic import PositiveFloat

from effsharp.experiments.components import Optimizer

if TYPE_CHECKING:
    from torch import nn

    from effsharp.experiments.learner import Learner, Loss


class Settings(Optimizer):
    """θ ← θ − η(F + γI)⁻¹g, with F rebuilt at every step. `clip` caps the direction's norm."""

    lr: PositiveFloat
    damping: PositiveFloat
    fisher: Literal["empirical_fisher", "gauss_newton", "diagonal_fisher", "block_fisher"]
    clip: PositiveFloat | None = None

    def build(self, model: nn.Module, loss_fn: Loss, steps: int) -> Learner:
        from effsharp.experiments.learner import BatchLearner
        from effsharp.optim.natural_gradient import NaturalGradient

        return BatchLearner(model, loss_fn, NaturalGradient(model, loss_fn, **dict(self)))
