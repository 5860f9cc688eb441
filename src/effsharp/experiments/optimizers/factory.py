"""An optimizer from a user's function or class."""

from effsharp.errors import InputError
from effsharp.experiments.learner import Learner, Loss, Network
from effsharp.experiments.own.factory import Factory
from effsharp.experiments.specs.components import Optimizer


class Settings(Optimizer, Factory):
    """`function(parameters, **settings)` gives a `torch.optim.Optimizer` that steps on `.grad`."""

    def build(self, model: Network, loss_fn: Loss, steps: int) -> Learner:
        import torch

        optimizer = self.call(self.loaded(), list(model.parameters()))
        if (
            not isinstance(optimizer, torch.optim.Optimizer)
            or "lr" not in optimizer.param_groups[0]
        ):
            raise InputError(f"{self.function} must give a torch.optim.Optimizer that has an lr.")
        return Learner(model, loss_fn, optimizer)
