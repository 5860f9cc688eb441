"""Gauss–Newton with a fading memory and adaptive damping."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from effsharp.experiments.learner import BatchLearner, Learner, Loss, Network
from effsharp.experiments.optimizers._recipe import WithRecipe


class Settings(WithRecipe):
    """None is required."""

    revision = 3
    lr: PositiveFloat = 1.0
    form: Literal["auto", "dense", "low_rank"] = "auto"
    rank: PositiveInt = 128
    exact: bool = False

    def learner(self, model: Network, loss_fn: Loss) -> Learner:
        from effsharp.experiments.loop.losses import half_squares
        from effsharp.optim.gauss_newton.optimizer import GaussNewton

        reduction: Literal["sum"] | None = "sum" if loss_fn is half_squares else None
        optimizer = GaussNewton(model, loss_fn, reduction=reduction, **self.own())
        return BatchLearner(model, loss_fn, optimizer, clip=self.clip, decay=self.weight_decay)
