"""AdamW, with PyTorch's defaults."""

from pydantic import NonNegativeFloat, PositiveFloat

from effsharp.experiments.learner import Learner, Loss, Network
from effsharp.experiments.specs.components import Optimizer


class Settings(Optimizer):
    lr: PositiveFloat
    weight_decay: NonNegativeFloat = 0.01

    def build(self, model: Network, loss_fn: Loss, steps: int) -> Learner:
        import torch

        return Learner(model, loss_fn, torch.optim.AdamW(model.parameters(), **dict(self)))
