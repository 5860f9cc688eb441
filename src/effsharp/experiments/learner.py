"""A model with its optimizer: the one thing that the training loop steps.

Planning imports this module through the parts, so it loads torch only once it steps.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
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
    decay: float = 0.0
    """For an optimizer without its own: each step also subtracts η · decay · θ/`slowing`."""

    def __post_init__(self) -> None:
        self.last_lr = self.optimizer.param_groups[0]["lr"]
        self._gradient_norm: Tensor | float = 0.0

    def step(self, x: Tensor, y: Tensor) -> Tensor:
        """Update once, and return the loss before the update. Does not wait for the device."""
        self.last_lr = self.optimizer.param_groups[0]["lr"]
        held = self._held() if self.decay else []
        shrinkage = [p.detach() * (lr * self.decay) for p, lr in held]
        loss = self._update(x, y)
        for (p, _), part in zip(held, shrinkage, strict=True):
            p.detach().sub_(part / self.slowing())
        if self.scheduler is not None:
            self.scheduler.step()
        return loss.detach()

    def clip_factor(self) -> float:
        """What clipping multiplied the latest step's direction by."""
        norm = float(self._gradient_norm)
        return self.clip / norm if self.clip and norm > self.clip else 1.0

    def slowing(self) -> float:
        """Where steps shorten by design, the decay must too, or it would win in the end."""
        return getattr(self.optimizer, "slowing", 1.0)

    def evaluated(self) -> AbstractContextManager[None]:
        """Within it, the model has the weights that the method delivers."""
        return nullcontext()

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._stateful().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._stateful().items():
            part.load_state_dict(state[name])

    def _held(self) -> list[tuple[Tensor, float]]:
        """Each weight that trains, with its learning rate."""
        groups = self.optimizer.param_groups
        return [(p, g["lr"]) for g in groups for p in g["params"] if p.requires_grad]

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
    """For an optimizer that needs the batch itself, as `step(x, y)`.

    `clip` caps the norm of its step over η, for one that does not clip by itself.
    """

    def clip_factor(self) -> float:
        return super().clip_factor() * float(getattr(self.optimizer, "clip_factor", 1.0))

    def _update(self, x: Tensor, y: Tensor) -> Tensor:
        import torch

        starts = [(p.detach(), p.detach().clone()) for p, _ in self._held() if self.clip]
        loss = self.optimizer.step(x, y)  # type: ignore[call-overload]
        if self.clip:
            length = torch.nn.utils.get_total_norm([p - start for p, start in starts])
            self._gradient_norm = length / self.last_lr
            for p, start in starts:
                p.lerp_(start, 1 - self.clip_factor())
        return loss
