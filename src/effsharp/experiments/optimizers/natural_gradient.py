"""Natural gradient descent."""

from typing import Literal

from pydantic import PositiveFloat

from effsharp.experiments.learner import BatchLearner, Learner, Loss, Network
from effsharp.experiments.optimizers._recipe import WithRecipe


class Settings(WithRecipe):
    """θ ← θ − η(F + γI)⁻¹g, with F rebuilt at every step. `clip` caps the direction's norm."""

    lr: PositiveFloat
    damping: PositiveFloat
    fisher: Literal["empirical_fisher", "gauss_newton", "diagonal_fisher", "block_fisher"]

    def learner(self, model: Network, loss_fn: Loss) -> Learner:
        from effsharp.optim.natural_gradient import NaturalGradient

        optimizer = NaturalGradient(model, loss_fn, **self.own("clip"))
        return BatchLearner(model, loss_fn, optimizer, decay=self.weight_decay)
