"""Scalar-preconditioned gradient descent."""

from pydantic import NonNegativeFloat, PositiveFloat

from effsharp.experiments.learner import Learner, Loss, Network
from effsharp.experiments.optimizers._recipe import WithRecipe


class Settings(WithRecipe):
    """θ ← θ − ηg/(‖g‖² + γ_t), with γ_t = damping/(1 + damping_decay·t)."""

    lr: PositiveFloat
    damping: PositiveFloat
    damping_decay: NonNegativeFloat = 0.0

    def learner(self, model: Network, loss_fn: Loss) -> Learner:
        from effsharp.optim.spgd import SPGD

        optimizer = SPGD(model.parameters(), **self.own())
        return Learner(model, loss_fn, optimizer, clip=self.clip, decay=self.weight_decay)
