"""An optimizer from a user's function or class."""

from __future__ import annotations

from typing import TYPE_CHECKING

from effsharp.errors import InputError
from effsharp.experiments.components import Optimizer
from effsharp.experiments.own.factory import Factory

if TYPE_CHECKING:
    from torch import nn

    from effsharp.experiments.learner import Learner, Loss


class Settings(Optimizer, Factory):
    """`function(parameters, **settings)` gives a `torch.optim.Optimizer` that steps on `.grad`."""

    def build(self, model: nn.Module, loss_fn: Loss, steps: int) -> Learner:
        import torch

        from effsharp.experiments.learner import Learner

        optimizer = self.call(self.loaded(), list(model.parameters()))
        if (
            not isinstance(optimizer, torch.optim.Optimizer)
            or "lr" not in optimizer.param_groups[0]
        ):
            raise InputError(f"{self.function} must give a torch.optim.Optimizer that has an lr.")
        return Learner(model, loss_fn, optimizer)
