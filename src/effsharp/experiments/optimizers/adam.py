"""Adam, with PyTorch's defaults: β = (0.9, 0.999) and ε = 1e-8."""

from pydantic import PositiveFloat

from effsharp.experiments.learner import Learner, Loss, Network
from effsharp.experiments.specs.components import Optimizer


class Settings(Optimizer):
    lr: PositiveFloat

    def build(self, model: Network, loss_fn: Loss, steps: int) -> Learner:
        import torch

        return Learner(model, loss_fn, torch.optim.Adam(model.parameters(), self.lr))
