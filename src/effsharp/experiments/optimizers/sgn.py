"""Stochastic Gauss–Newton."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from pydantic import PositiveFloat, PositiveInt

from effsharp.errors import InputError
from effsharp.experiments.components import Optimizer

if TYPE_CHECKING:
    from torch import nn

    from effsharp.experiments.learner import Learner, Loss


class Settings(Optimizer):
    """With α = 1, `lr` is the paper's ξ = η/α and `damping` is τ = λ/α."""

    lr: PositiveFloat
    damping: PositiveFloat
    radius: PositiveFloat | None = None
    form: Literal["auto", "dense", "low_rank", "sketch"] = "auto"
    sketch_size: PositiveInt = 32

    def build(self, model: nn.Module, loss_fn: Loss, steps: int) -> Learner:
        from effsharp.experiments.learner import BatchLearner
        from effsharp.experiments.losses import half_squares
        from effsharp.optim.sgn import SGN

        if loss_fn is not half_squares:
            raise InputError("sgn sums its loss over the batch, so it needs `loss: half_squares`.")
        return BatchLearner(model, loss_fn, SGN(model, **dict(self)))
