"""Stochastic Gauss–Newton."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from effsharp.experiments.learner import BatchLearner, Learner, Loss, Network
from effsharp.experiments.optimizers._recipe import WithRecipe
from effsharp.experiments.specs.components import Outline


class Settings(WithRecipe):
    """With α = 1, `lr` is the paper's ξ = η/α and `damping` is τ = λ/α."""

    lr: PositiveFloat
    damping: PositiveFloat
    radius: PositiveFloat | None = None
    form: Literal["auto", "dense", "low_rank", "sketch"] = "auto"
    sketch_size: PositiveInt = 32

    def misfit(self, spec: Outline) -> str | None:
        if spec.loss != "half_squares":
            return "sgn sums its loss over the batch, so it needs `loss: half_squares`"
        if self.radius and self.weight_decay:
            return "weight decay would move sgn out of its `radius`, so give only one of them"
        return super().misfit(spec)

    def learner(self, model: Network, loss_fn: Loss) -> Learner:
        from effsharp.optim.sgn.optimizer import SGN

        optimizer = SGN(model, **self.own())
        return BatchLearner(model, loss_fn, optimizer, clip=self.clip, decay=self.weight_decay)
