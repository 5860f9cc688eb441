"""Stochastic Gauss–Newton."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from effsharp.experiments.learner import BatchLearner, Learner, Loss, Network
from effsharp.experiments.specs.components import Optimizer, Outline


class Settings(Optimizer):
    """With α = 1, `lr` is the paper's ξ = η/α and `damping` is τ = λ/α."""

    lr: PositiveFloat
    damping: PositiveFloat
    radius: PositiveFloat | None = None
    form: Literal["auto", "dense", "low_rank", "sketch"] = "auto"
    sketch_size: PositiveInt = 32

    def misfit(self, spec: Outline) -> str | None:
        if spec.loss != "half_squares":
            return "sgn sums its loss over the batch, so it needs `loss: half_squares`"
        return None

    def build(self, model: Network, loss_fn: Loss, steps: int) -> Learner:
        from effsharp.optim.sgn.optimizer import SGN

        return BatchLearner(model, loss_fn, SGN(model, **dict(self)))
