"""A model with its optimizer: the one thing that the training loop steps.

Planning imports this module through the parts, so it loads torch only once it steps.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    import torch
    from torch import Tensor

Network: TypeAlias = "torch.nn.Module"
Loss: TypeAlias = "Callable[[Tensor, Tensor], Tensor]"


@dataclass
class Learner:
    """For an optimizer that steps on `.grad`. `clip` caps the gradient's norm."""

    model: Network
    loss_fn: Loss
    optimizer: torch.optim.Optimizer
    scheduler: torch.optim.lr_scheduler.LRScheduler | None = None
    clip: float | None = None
    keep_graph: bool = False
    """For an optimizer that differentiates the gradient again."""

    def __post_init__(self) -> None:
        self.last_lr = self.optimizer.param_groups[0]["lr"]
        self._gradient_norm: Tensor | float = 0.0

    def step(self, x: Tensor, y: Tensor) -> Tensor:
        """Update once, and return the loss before the update. Does not wait for the device."""
        self.last_lr = self.optimizer.param_groups[0]["lr"]
        loss = self._update(x, y)
        if self.scheduler is not None:
            self.scheduler.step()
        return loss.detach()

    def clip_factor(self) -> float:
        """What clipping multiplied the latest step's direction by."""
        norm = float(self._gradient_norm)
        return self.clip / norm if self.clip and norm > self.clip else 1.0

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._stateful().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._stateful().items():
            part.load_state_dict(state[name])

    def _stateful(self) -> dict[str, Any]:
        parts = {"model": self.model, "optimizer": self.optimizer, "scheduler": self.scheduler}
        return {name: part for name, part in parts.items() if part is not None}

    def _update(self, x: Tensor, y: Tensor) -> Tensor:
        import torch

        self.optimizer.zero_grad()
        loss = self.loss_fn(self.model(x), y)
        loss.backward(create_graph=self.keep_graph)
        if self.clip is not None:
            self._gradient_norm = torch.nn.utils.clip_grad_norm_(self.model.parameters(), self.clip)
        try:
            self.optimizer.step()
        except torch.linalg.LinAlgError as error:
            if loss.isfinite() and all(
                p.grad is None or p.grad.square().sum().isfinite() for p in self.model.parameters()
            ):
                raise
            raise FloatingPointError("the optimizer's statistics have overflowed") from error
        return loss


class BatchLearner(Learner):
    """For an optimizer that needs the batch itself, as `step(x, y)`, and clips by itself."""

    def clip_factor(self) -> float:
        return float(getattr(self.optimizer, "clip_factor", 1.0))

    def _update(self, x: Tensor, y: Tensor) -> Tensor:
        return self.optimizer.step(x, y)  # type: ignore[call-overload]
