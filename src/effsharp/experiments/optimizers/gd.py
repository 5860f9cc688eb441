"""Gradient descent, full-batch or stochastic."""

import math
from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from effsharp.experiments.learner import Learner, Loss, Network
from effsharp.experiments.specs.components import Optimizer


class Settings(Optimizer):
    """Clip the gradient, add weight decay, apply momentum, and step by η_t.

    η_t rises linearly to `lr` over the fraction `warmup` of the run. The cosine schedule then
    multiplies it by (1 + cos πs)/2, with s the fraction of the remaining steps that is done.
    """

    lr: PositiveFloat
    schedule: Literal["constant", "cosine"] = "constant"
    warmup: float = Field(default=0.0, ge=0, lt=1)
    momentum: float = Field(default=0.0, ge=0, lt=1)
    weight_decay: NonNegativeFloat = 0.0
    clip: PositiveFloat | None = None

    def build(self, model: Network, loss_fn: Loss, steps: int) -> Learner:
        import torch

        ramp = int(self.warmup * steps)

        def factor(step: int) -> float:
            if step < ramp:
                return (step + 1) / ramp
            if self.schedule == "cosine":
                return (1 + math.cos(math.pi * (step - ramp) / (steps - ramp))) / 2
            return 1.0

        optimizer = torch.optim.SGD(
            model.parameters(), self.lr, self.momentum, weight_decay=self.weight_decay
        )
        learner = Learner(model, loss_fn, optimizer, clip=self.clip)
        if ramp or self.schedule != "constant":
            learner.scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
        return learner
