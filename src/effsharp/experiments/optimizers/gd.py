"""Gradient descent."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from pydantic import PositiveFloat

from effsharp.experiments.components import Optimizer

if TYPE_CHECKING:
    from torch import nn

    from effsharp.experiments.learner import Learner, Loss


class Settings(Optimizer):
    """θ ← θ − η_t g, with η_t = η, or η (1 + cos(πt/T))/2 under the cosine schedule."""

    lr: PositiveFloat
    schedule: Literal["constant", "cosine"] = "constant"

    def build(self, model: nn.Module, loss_fn: Loss, steps: int) -> Learner:
        import torch

        from effsharp.experiments.learner import Learner

        learner = Learner(model, loss_fn, torch.optim.SGD(model.parameters(), self.lr))
        if self.schedule == "cosine":
            learner.scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(learner.optimizer, steps)
        return learner
