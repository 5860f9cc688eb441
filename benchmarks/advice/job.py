"""A job, and the one loop that trains it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import pytorch_optimizer
import torch
from torch import Tensor, nn

Pair = tuple[Any, Tensor]
OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adamw": partial(torch.optim.AdamW, fused=True),
    "sgd": partial(torch.optim.SGD, momentum=0.9),
    "lion": pytorch_optimizer.Lion,
}
WARM_UP, DECAY = 0.1, 0.2


@dataclass
class Job:
    """`constant` is the held-out loss of the best predictor that ignores its input."""

    model: nn.Module
    loss_fn: Callable[[Any, Tensor], Tensor]
    train: Pair
    held_out: Pair
    batch_size: int
    steps: int
    constant: Callable[[], float]
    clip: float | None = None

    def held_out_loss(self) -> float:
        self.model.eval()
        with torch.no_grad():
            loss = self.loss_fn(self.model(self.held_out[0]), self.held_out[1]).item()
        self.model.train()
        return loss if math.isfinite(loss) else math.inf

    def probe(self, batches: int) -> Pair:
        return self.train[0][: batches * self.batch_size], self.train[1][
            : batches * self.batch_size
        ]

    def optimizer(self, name: str, lr: float) -> torch.optim.Optimizer:
        return OPTIMIZERS[name]([p for p in self.model.parameters() if p.requires_grad], lr=lr)

    def schedule(self, step: int) -> float:
        """A tenth of linear warm-up, and a fifth of linear decay."""
        return min(
            (step + 1) / (WARM_UP * self.steps), 1, (self.steps - step) / (DECAY * self.steps)
        )

    def run(
        self,
        optimizer: torch.optim.Optimizer,
        schedule: Callable[[int], float] | None = None,
        seed: int = 0,
    ) -> Iterator[float]:
        """Each step's loss, once the step is taken."""
        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, schedule or self.schedule)
        order, (x, y) = torch.Generator().manual_seed(seed), self.train
        torch.manual_seed(seed)
        self.model.train()
        for _ in range(self.steps):
            rows = torch.randint(len(y), (self.batch_size,), generator=order)
            optimizer.zero_grad()
            (loss := self.loss_fn(self.model(x[rows]), y[rows])).backward()
            if self.clip:
                nn.utils.clip_grad_norm_(self.model.parameters(), self.clip)
            optimizer.step()
            scheduler.step()
            yield loss.item()


def own_loss(loss: Tensor, _: Any) -> Tensor:
    """For a model that gives its loss."""
    return loss


def job(
    model: nn.Module,
    loss_fn: Callable[[Any, Tensor], Tensor],
    data: Pair,
    *,
    batch_size: int,
    steps: int,
    held_out: int = 1000,
    constant: float | None = None,
    clip: float | None = None,
) -> Job:
    """The last `held_out` examples do not train. Without `constant`, one output is fitted."""
    (x, y), cut = data, len(data[1]) - held_out

    def fitted() -> float:
        with torch.no_grad():
            output = torch.zeros_like(model.eval()(x[:2])[:1]).requires_grad_()
        targets, optimizer = y[: min(cut, 2000)], torch.optim.Rprop([output])
        for _ in range(100):
            optimizer.zero_grad()
            loss_fn(output.expand(len(targets), *output.shape[1:]), targets).backward()
            optimizer.step()
        return loss_fn(output.expand(held_out, *output.shape[1:]), y[cut:]).item()

    least = fitted if constant is None else lambda: constant
    return Job(
        model, loss_fn, (x[:cut], y[:cut]), (x[cut:], y[cut:]), batch_size, steps, least, clip
    )
