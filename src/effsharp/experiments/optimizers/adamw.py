"""AdamW, with PyTorch's defaults."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import NonNegativeFloat, PositiveFloat

from effsharp.experiments.components import Optimizer

if TYPE_CHECKING:
    from torch import nn

    from effsharp.experiments.learner import Learner, Loss


class Settings(Optimizer):
    lr: PositiveFloat
    weight_decay: NonNegativeFloat = 0.01

    def build(self, model: nn.Module, loss_fn: Loss, steps: int) -> Learner:
        import torch

        from effsharp.experiments.learner import Learner

        return Learner(model, loss_fn, torch.optim.AdamW(model.parameters(), **dict(self)))
