"""The trial of a monitor that has seen no step that it can stretch."""

import itertools
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from effsharp.curvature.preconditioners.of_optimizers import reference_rate, weights_of
from effsharp.curvature.products.batches import Batch
from effsharp.curvature.products.borrowing.isolation import substituted
from effsharp.curvature.products.borrowing.overrides import override
from effsharp.curvature.products.objective import Objective
from effsharp.curvature.products.passes import EmptyLossError
from effsharp.curvature.solvers.lanczos import private_generator
from effsharp.curvature.vectors import local, trainable
from effsharp.monitoring.linear.training import Training
from effsharp.monitoring.pool import Pool
from effsharp.monitoring.signs.probe import Probe
from effsharp.monitoring.signs.scan import Window
from effsharp.monitoring.trials.trial import Trial

_BATCH_SIZE, _FIRST_RATE, _LEAST_OF_PEAK = 32, 1e-4, 0.1


def trial_window(
    probe: Probe, optimizers: Sequence[Optimizer], training: Training, steps: int
) -> Window:
    """Steps from the model's present weights, on batches of the probe. Nothing is left changed."""
    held = weights_of(optimizers)
    window, isolation = Window.opened(trainable(probe.model)), probe.isolation()

    def set_gradients(batches: list[Batch], step: int) -> Tensor:
        return _set_gradients(probe, batches, training, step)

    with ExitStack() as stack:
        stack.enter_context(substituted((p, local(p).detach().clone()) for p in held))
        for p in {*held, *window.weights}:
            override(stack, p, "grad", None)
        stack.enter_context(isolation.same_draws())
        trial = Trial(optimizers, [probe.model], isolation, set_gradients, probe.isolation)
        # Where a warm-up begins or a decay ends, the steps may be lost to rounding.
        peak = reference_rate(optimizers, "initial_lr")
        if trial.rate == 0 or trial.rate < _LEAST_OF_PEAK * peak:
            trial.rate = _LEAST_OF_PEAK * peak if peak > 0 else _FIRST_RATE
        for batches in itertools.islice(_batches(probe, training), steps):
            trial.step(batches)
            window.add_step(trial.rate)
    return window


def _batches(probe: Probe, training: Training) -> Iterable[list[Batch]]:
    """Mini-batches come from half of the probe, as a step flatters the examples that it saw."""
    batches = probe.batches()
    pool = Pool(batches, probe.sizes, probe.ranks, probe.is_counted)
    if training.sampling_variance == 0 or pool.units < 4:
        return itertools.repeat(batches)
    own_size = probe.samples / sum(probe.ranks.each(len(batches)))
    size = own_size if own_size < probe.samples else _BATCH_SIZE
    size = training.batch_size if training.batch_size > 0 else size
    order = torch.randperm(pool.units, generator=private_generator(probe.seed), device="cpu")
    half = order[: pool.units // 2]
    count = min(max(round(size / pool.unit_size), 1), len(half))
    return map(pool.take, itertools.cycle(half[: len(half) - len(half) % count].split(count)))


def _set_gradients(probe: Probe, batches: list[Batch], training: Training, seed: int) -> Tensor:
    options: Any = {"examples": probe.examples, "derivatives": "autograd", "ranks": probe.ranks}
    try:
        reduction = probe.reduction_of_parts
        objective = Objective(probe.model, probe.loss_fn, batches, reduction, seed, **options)
    except EmptyLossError:
        return torch.zeros((), device="cpu")
    gradient, layout = objective.gradient().mul_(training.scale(objective)), objective.layout
    if training.clip is not None:
        gradient *= min(1, training.clip / (layout.norm(gradient) or 1))
    for p, part in zip(layout.parameters, layout.split(gradient), strict=True):
        p.grad = torch.zeros_like(p)
        local(p.grad).copy_(part)
    return torch.tensor(objective.value(), dtype=torch.float64, device="cpu")
