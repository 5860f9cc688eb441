"""Natural gradient descent."""

from typing import Literal

from pydantic import PositiveFloat

from effsharp.experiments.learner import BatchLearner, Learner, Loss, Network
from effsharp.experiments.specs.components import Optimizer


class Settings(Optimizer):
    """θ ← θ − η(F + γI)⁻¹g, with F rebuilt at every step. `clip` caps the direction's norm."""

    lr: PositiveFloat
    damping: PositiveFloat
    fisher: Literal["empirical_fisher", "gauss_newton", "diagonal_fisher", "block_fisher"]
    clip: PositiveFloat | None = None

    def build(self, model: Network, loss_fn: Loss, steps: int) -> Learner:
        from effsharp.optim.natural_gradient import NaturalGradient

        return BatchLearner(model, loss_fn, NaturalGradient(model, loss_fn, **dict(self)))
