"""Scalar-preconditioned gradient descent."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import NonNegativeFloat, PositiveFloat

from effsharp.experiments.components import Optimizer

if TYPE_CHECKING:
    from torch import nn

    from effsharp.experiments.learner import Learner, Loss


class Settings(Optimizer):
    """θ ← θ − ηg/(‖g‖² + γ_t), with γ_t = damping/(1 + damping_decay·t)."""

    lr: PositiveFloat
    damping: PositiveFloat
    damping_decay: NonNegativeFloat = 0.0

    def build(self, model: nn.Module, loss_fn: Loss, steps: int) -> Learner:
        from effsharp.experiments.learner import Learner
        from effsharp.optim.spgd import SPGD

        return Learner(model, loss_fn, SPGD(model.parameters(), **dict(self)))
