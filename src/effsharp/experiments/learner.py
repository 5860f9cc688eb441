"""A model with its optimizer: the one thing that the training loop steps."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

Loss = Callable[[Tensor, Tensor], Tensor]


@dataclass
class Learner:
    """For an optimizer that steps on `.grad`."""

    model: nn.Module
    loss_fn: Loss
    optimizer: torch.optim.Optimizer
    scheduler: torch.optim.lr_scheduler.LRScheduler | None = None

    def step(self, x: Tensor, y: Tensor) -> Tensor:
        """Update once, and return the loss before the update."""
        loss = self._update(x, y)
        if self.scheduler is not None:
            self.scheduler.step()
        return loss.detach()

    def _update(self, x: Tensor, y: Tensor) -> Tensor:
        self.optimizer.zero_grad()
        loss = self.loss_fn(self.model(x), y)
        loss.backward()
        self.optimizer.step()
        return loss


class BatchLearner(Learner):
    """For an optimizer that needs the batch itself, as `step(x, y)`."""

    def _update(self, x: Tensor, y: Tensor) -> Tensor:
        return self.optimizer.step(x, y)  # type: ignore[call-overload]
