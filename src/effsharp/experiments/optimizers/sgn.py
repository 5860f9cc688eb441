"""Stochastic Gauss–Newton."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from pydantic import PositiveFloat, PositiveInt

from effsharp.experiments.components import Optimizer

if TYPE_CHECKING:
    from torch import nn

    from effsharp.experiments.learner import Learner, Loss
    from effsharp.experiments.spec import RunSpec


class Settings(Optimizer):
    """With α = 1, `lr` is the paper's ξ = η/α and `damping` is τ = λ/α."""

    lr: PositiveFloat
    damping: PositiveFloat
    radius: PositiveFloat | None = None
    form: Literal["auto", "dense", "low_rank", "sketch"] = "auto"
    sketch_size: PositiveInt = 32

    def misfit(self, spec: RunSpec) -> str | None:
        if spec.loss != "half_squares":
            return "sgn sums its loss over the batch, so it needs `loss: half_squares`"
        return None

    def build(self, model: nn.Module, loss_fn: Loss, steps: int) -> Learner:
        from effsharp.experiments.learner import BatchLearner
        from effsharp.optim.sgn import SGN

        return BatchLearner(model, loss_fn, SGN(model, **dict(self)))
