"""The branch test: find the largest stable learning rate by trying rates on copies."""

import itertools
import math
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from effsharp.curvature.errors import require_count, require_positive
from effsharp.curvature.preconditioners.of_optimizers import (
    Optimizers,
    as_optimizers,
    reference_rate,
    require_any_held,
    weights_of,
)
from effsharp.curvature.products.batches import Batch, Data, as_batches
from effsharp.curvature.products.borrowing.isolation import Isolation, restore
from effsharp.curvature.products.borrowing.shards import layout_of
from effsharp.curvature.products.forward import Examples, count_examples
from effsharp.curvature.products.losses import Loss, LossFunction, Reduction
from effsharp.curvature.products.passes import frozen_batches
from effsharp.curvature.progress import Progress
from effsharp.curvature.ranks import ALONE
from effsharp.curvature.solvers.lanczos import private_generator
from effsharp.curvature.vectors import trainable
from effsharp.monitoring.pool import Pool
from effsharp.monitoring.trial import take_step, twin

_PROBE_EXAMPLES = 256
_STRIDE = 4.0
_MAX_STRIDES = 10


def rehearse(
    model: nn.Module,
    loss_fn: LossFunction,
    train_data: Data,
    optimizer: Optimizers,
    batch_size: int,
    *,
    probe_data: Data | None = None,
    steps: int = 100,
    orders: int = 3,
    tol: float = 0.1,
    clip: float | None = None,
    seed: int = 0,
    reduction: Reduction = None,
    examples: Examples = None,
) -> float:
    """The largest learning rate at which training goes on for `steps` steps without a spike.

    A branch spikes if the loss on `probe_data` has doubled after any step. The
    majority of `orders` batch orders decides, and bisection finds the rate to a relative `tol`.
    It is 0 or infinite beyond a million times the present rate. Nothing is left changed.

    Args:
        probe_data: By default, up to 256 of the training examples.
        clip: The `max_norm` of `clip_grad_norm_`, if the loop clips.
        reduction, examples: As for `effective_sharpness`.
    """
    require_count(batch_size=batch_size, steps=steps, orders=orders)
    require_positive(tol=tol, clip=1 if clip is None else clip)
    optimizers = as_optimizers(optimizer)
    if not (lr := reference_rate(optimizers)) > 0:
        raise ValueError("rehearse multiplies the optimizer's learning rates, so set one above 0")
    roots = [part for part in (model, loss_fn) if isinstance(part, nn.Module)]
    weights = weights_of(optimizers)
    require_any_held(trainable(model), weights)
    roots.append(holder := nn.Module())  # an optimizer may hold weights of neither
    holder._parameters.update((str(index), p) for index, p in enumerate(weights))
    device = layout_of(model, torch.float32, ALONE).device
    with (reading := Isolation(roots, device, torch.float32)):
        enough = max(steps * batch_size, _PROBE_EXAMPLES)
        pool = _pool(frozen_batches(as_batches(train_data), reading, seed), examples, enough)
        if probe_data is None:
            count = min(pool.units, math.ceil(_PROBE_EXAMPLES / pool.unit_size))
            probe = next(pool.draws(count, private_generator(seed)))
        else:
            probe = list(frozen_batches(as_batches(probe_data), reading, seed))
    if (units := max(round(batch_size / pool.unit_size), 1)) > pool.units:
        total = pool.units * pool.unit_size
        raise ValueError(f"batch_size is {batch_size}, with {total:.0f} training examples")
    loss = _Loss(model, Loss(loss_fn, reduction), examples, device)
    branch = _Branch(loss, roots, optimizers, weights, pool, units, probe, clip)
    with Progress("Branch test", "rates") as progress:

        def is_stable(factor: float) -> bool:
            votes = [0, 0]
            for order in itertools.takewhile(lambda _: max(votes) <= orders // 2, range(orders)):
                votes[branch.spikes(factor, steps, seed * orders + order)] += 1
            progress.advance(lr=lr * factor)
            return votes[0] > votes[1]

        return lr * _largest(is_stable, tol)


def _size(batch: Batch, examples: Examples) -> int:
    if examples is not None:
        return examples(batch.inputs, batch.target)
    return count_examples(batch, None) or batch.rows


def _pool(stream: Generator[Batch, None, None], examples: Examples, enough: int) -> Pool:
    """Of the first batches, as a loader may hold more than fits in memory."""
    batches, sizes = [], []
    with closing(stream):
        for batch in stream:
            batches.append(batch)
            sizes.append(_size(batch, examples))
            if (enough := enough - sizes[-1]) <= 0:
                break
    if not batches:
        raise ValueError("the training data is empty")
    return Pool(batches, sizes)


def _largest(is_stable: Callable[[float], bool], tol: float) -> float:
    is_rising, near = is_stable(1.0), 1.0
    for _ in range(_MAX_STRIDES):
        far = near * _STRIDE if is_rising else near / _STRIDE
        if is_stable(far) != is_rising:
            break
        near = far
    else:
        return math.inf if is_rising else 0.0
    low, high = sorted([near, far])
    while high > low * (1 + tol):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if is_stable(middle) else (low, middle)
    return low


@dataclass(frozen=True)
class _Loss:
    model: nn.Module
    loss: Loss
    examples: Examples
    device: torch.device

    def __call__(self, batches: list[Batch]) -> Tensor:
        """As if they were one. It is 0 if no example has a label."""
        total, weight = torch.zeros(()), 0.0
        for batch in (each.copy(self.device, torch.float32) for each in batches):
            size = _size(batch, self.examples) if len(batches) > 1 else 1
            if count := self.loss.denominator(batch.target, size):
                value = self.loss(batch.forward(self.model), batch.target)
                total, weight = total + value * (1 if self.loss.is_sum else count), weight + count
        return total if self.loss.is_sum else total / (weight or 1)


@dataclass(frozen=True)
class _Branch:
    loss: _Loss
    roots: list[nn.Module]
    optimizers: Sequence[Optimizer]
    weights: list[Tensor]
    pool: Pool
    units: int
    probe: list[Batch]
    clip: float | None

    def spikes(self, factor: float, steps: int, seed: int) -> bool:
        # The real modules and parameters hold the copies, so a penalty that refers to them counts.
        isolation = Isolation(self.roots, self.loss.device, torch.float32, copies_weights=True)
        with isolation:
            shared = [*isolation.weights, *(m for root in self.roots for m in root.modules())]
            twins = [twin(each, shared) for each in self.optimizers]
            for group in (group for each in twins for group in each.param_groups):
                group["lr"] = group["lr"] * factor
            if not 0 < (start := self._probe_loss(isolation)) < math.inf:
                raise ValueError(f"a spike doubles the loss, which must be positive but is {start}")
            isolation.reseed(seed)
            batches = self.pool.draws(self.units, private_generator(seed + 1))
            try:
                for batch in itertools.islice(batches, steps):
                    self._step(twins, batch)
                    if not self._probe_loss(isolation) < 2 * start:
                        return True
            except (FloatingPointError, torch.linalg.LinAlgError):
                return True
        return False

    def _step(self, twins: list[Optimizer], batches: list[Batch]) -> None:
        def closure() -> Tensor:
            for p in self.weights:
                p.grad = None
            if (loss := self.loss(batches)).requires_grad:
                loss.backward(inputs=[p for p in self.weights if p.requires_grad])
            if self.clip is not None:
                torch.nn.utils.clip_grad_norm_(self.weights, self.clip)
            return loss

        take_step(twins, closure, batches)

    def _probe_loss(self, isolation: Isolation) -> float:
        isolation.copy_tensors(state := isolation.state())
        with isolation.same_draws():
            isolation.reseed(0)
            loss = self.loss(self.probe).item()
        restore(state)
        return loss
