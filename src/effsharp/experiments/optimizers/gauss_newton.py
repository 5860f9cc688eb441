"""Gauss–Newton with a fading memory and adaptive damping."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from effsharp.experiments.learner import BatchLearner, Learner, Loss, Network
from effsharp.experiments.specs.components import Optimizer


class Settings(Optimizer):
    """None is required."""

    lr: PositiveFloat = 1.0
    form: Literal["auto", "dense", "low_rank"] = "auto"
    rank: PositiveInt = 128
    exact: bool = False

    def build(self, model: Network, loss_fn: Loss, steps: int) -> Learner:
        from effsharp.experiments.loop.losses import half_squares
        from effsharp.optim.gauss_newton.optimizer import GaussNewton

        reduction: Literal["sum"] | None = "sum" if loss_fn is half_squares else None
        optimizer = GaussNewton(model, loss_fn, reduction=reduction, **dict(self))
        return BatchLearner(model, loss_fn, optimizer)
