"""Scalar-preconditioned gradient descent."""

from pydantic import NonNegativeFloat, PositiveFloat

from effsharp.experiments.learner import Learner, Loss, Network
from effsharp.experiments.specs.components import Optimizer


class Settings(Optimizer):
    """θ ← θ − ηg/(‖g‖² + γ_t), with γ_t = damping/(1 + damping_decay·t)."""

    lr: PositiveFloat
    damping: PositiveFloat
    damping_decay: NonNegativeFloat = 0.0

    def build(self, model: Network, loss_fn: Loss, steps: int) -> Learner:
        from effsharp.optim.spgd import SPGD

        return Learner(model, loss_fn, SPGD(model.parameters(), **dict(self)))
