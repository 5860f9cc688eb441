"""The user's training loop, as trials repeat it: its losses and its gradients."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from effsharp.curvature.errors import require_count, require_positive
from effsharp.curvature.preconditioners.of_optimizers import require_any_held, weights_of
from effsharp.curvature.products.batches import Batch
from effsharp.curvature.products.borrowing.fence import Fence
from effsharp.curvature.products.borrowing.parallel import refusing_collectives
from effsharp.curvature.products.borrowing.shards import is_sharded
from effsharp.curvature.products.forward import Examples, Forward
from effsharp.curvature.products.losses import Loss
from effsharp.curvature.products.reduction import measure_reduction
from effsharp.curvature.ranks import ALONE, Ranks
from effsharp.curvature.vectors import trainable
from effsharp.monitoring.trials.feed import size_of
from effsharp.monitoring.trials.loan import AS_GIVEN, Loan
from effsharp.monitoring.trials.trial import runs_the_model

Clip = float | Callable[[list[Tensor]], Any] | None
# GradScaler would skip a short trial's first steps while it lowers its scale. We repeat them.
_FIRST_SCALE, _BACKOFF = 2.0**16, 16
_BUCKET = 2**22


@dataclass
class Loop:
    """A step takes `accumulate` batches on each of `ranks`, and averages over those."""

    model: nn.Module
    loss: Loss
    optimizers: Sequence[Optimizer]
    accumulate: int = 1
    clip: Clip = None
    autocast: torch.dtype | None = None
    examples: Examples = None
    ranks: Ranks = ALONE

    def __post_init__(self) -> None:
        if not isinstance(self.model, nn.Module):
            raise TypeError(f"model must be a torch.nn.Module, got {type(self.model).__name__}")
        if self.autocast not in (None, torch.float16, torch.bfloat16):
            raise ValueError(f"autocast must be torch.float16 or bfloat16, got {self.autocast!r}")
        require_count(accumulate=self.accumulate)
        require_positive(clip=1 if self.clip is None or callable(self.clip) else self.clip)
        if is_sharded(self.model):
            raise ValueError("trials need whole weights, and FSDP2 has sharded these. DDP works.")
        if any(map(nn.parameter.is_lazy, self.model.parameters())):
            raise ValueError("the model has lazy layers without weights: call it once first")
        if self.ranks.size > 1 and runs_the_model(self.optimizers):
            raise ValueError("an optimizer that runs the model itself cannot be tried with group=")
        held = weights_of(self.optimizers)
        require_any_held(trainable(self.model), held)
        self.weights = [p for p in held if p.requires_grad]
        self.device = next(self.model.parameters()).device
        if self.autocast is None and torch.is_autocast_enabled(self.device.type):
            self.autocast = torch.get_autocast_dtype(self.device.type)
        holder = nn.Module()  # an optimizer may hold weights of neither the model nor the loss
        holder._parameters.update((str(index), p) for index, p in enumerate(held))
        self.roots = [
            m for m in (self.model, self.loss.function, holder) if isinstance(m, nn.Module)
        ]
        self._scale, self._has_run = 1.0, False

    @contextmanager
    def lent(self) -> Iterator[Loan]:
        """With copies of the weights. As under DDP, they are the first rank's."""
        with (loan := Loan([*self.roots, self.loss.function], self.device)):
            self._loan = loan
            for p in self.model.parameters() if self.ranks.size > 1 else ():
                p.detach().copy_(self.ranks.first(p.detach()))
            self._scale = _FIRST_SCALE if self.autocast == torch.float16 else 1.0
            try:
                yield loan
            finally:
                del self._loan  # and its copy of the weights

    def settle_reduction(self, batches: list[Batch]) -> None:
        """Measure whether the loss is a mean or a sum, unless that has been said."""

        def run(batch: Batch) -> Forward:
            own = batch.copy(self.device, AS_GIVEN)
            return Forward(self.model, self.loss, own, self.examples, record=False)

        if self.loss.is_open:
            with self.lent() as loan, self._in_precision(), refusing_collectives():
                self.loss.settle(measure_reduction(loan, run, iter(batches[:1]), self.ranks))

    def weight(self, batch: Batch) -> float:
        """In a mean over batches. It is 0 if no example has a label."""
        size = size_of(batch, self.examples) if self.loss.counts_examples else 1
        count = float(self.loss.denominator(batch.target, size))
        return min(count, 1) if self.loss.is_sum else count

    def loss_of(self, batch: Batch) -> Tensor:
        own = self._loan.spared(batch.copy(self.device, AS_GIVEN))
        alone = nullcontext() if self._has_run else refusing_collectives()
        with self._in_precision(), self._loan.watching(fence := Fence()), alone:
            loss = self.loss(own.forward(self.model), own.target)
        fence.require_clear()
        self._has_run = True
        return loss

    @contextmanager
    def _in_precision(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self.autocast is not None:
                stack.enter_context(torch.autocast(self.device.type, self.autocast))
                stack.callback(torch.clear_autocast_cache)  # which an outer context would keep
            yield

    def set_gradients(self, batches: list[Batch]) -> Tensor:
        """This rank's, and its loss."""
        weights = list(map(self.weight, batches))
        whole, total = 1 if self.loss.is_sum else sum(weights), torch.zeros((), device=self.device)
        for p in self.weights:
            p.grad = None
        for batch, weight in zip(batches, weights, strict=True):
            if weight and (loss := self.loss_of(batch)).requires_grad:
                (loss * (self._scale * weight / whole)).backward()
                total = total + loss.detach() * (weight / whole)
        if self._scale > 1:
            gradients = [p.grad.div_(self._scale) for p in self.weights if p.grad is not None]
            if total.isfinite() and not all(
                g.sum(dtype=torch.float32).isfinite() for g in gradients
            ):
                self._scale /= _BACKOFF
                return self.set_gradients(batches)
        return total

    def finish_gradients(self) -> None:
        """Average them over the ranks, and clip them."""
        if self.ranks.size > 1:
            self._average()
        if callable(self.clip):
            self.clip(self.weights)
        elif self.clip is not None:
            nn.utils.clip_grad_norm_(self.weights, self.clip)

    def _average(self) -> None:
        is_used = np.any(self.ranks.gather([p.grad is not None for p in self.weights]), axis=0)
        buckets: list[list[Any]] = [[]]
        for p in (p for p, used in zip(self.weights, is_used, strict=True) if used):
            p.grad = torch.zeros_like(p) if p.grad is None else p.grad
            if p.grad.is_sparse:
                raise ValueError("sparse gradients cannot be tried with group=")
            if sum(map(Tensor.numel, buckets[-1])) > _BUCKET:
                buckets.append([])
            buckets[-1].append(p.grad)
        for bucket in filter(None, buckets):
            mean = self.ranks.add(torch.cat([g.flatten() for g in bucket]).div_(self.ranks.size))
            for gradient, part in zip(bucket, mean.split([g.numel() for g in bucket]), strict=True):
                gradient.copy_(part.view(gradient.shape))
