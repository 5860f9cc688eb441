"""Real steps of the user's optimizers, on copies."""

import copy
import inspect
import itertools
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from effsharp.curvature.preconditioners.of_optimizers import reference_rate, weights_of
from effsharp.curvature.products.batches import Batch
from effsharp.curvature.products.borrowing.isolation import substituted
from effsharp.curvature.products.borrowing.kernels import override
from effsharp.curvature.products.objective import Objective
from effsharp.curvature.products.passes import EmptyLossError
from effsharp.curvature.solvers.lanczos import private_generator
from effsharp.curvature.vectors import local, trainable
from effsharp.monitoring.linear.training import Training
from effsharp.monitoring.pool import Pool
from effsharp.monitoring.signs.probe import Probe
from effsharp.monitoring.signs.scan import Window

_BATCH_SIZE, _FIRST_RATE, _LEAST_OF_PEAK = 32, 1e-4, 0.1


def twin(optimizer: Optimizer, shared: Iterable[Any]) -> Optimizer:
    """With copies of its state and no hooks. `deepcopy` would drop a subclass's attributes."""
    # A scheduler puts a `step` on the instance, which is bound to the original.
    own: dict[str, Any] = {
        name: OrderedDict() if name.endswith("_hooks") else value
        for name, value in vars(optimizer).items()
        if name != "step"
    }
    other = object.__new__(type(optimizer))
    vars(other).update(copy.deepcopy(own, {id(optimizer): other} | {id(x): x for x in shared}))
    if hasattr(other, "train"):  # a schedule-free optimizer is saved in evaluation mode
        other.train()
    return other


def take_step(twins: list[Optimizer], closure: Callable[[], Any], batches: list[Batch]) -> None:
    """`closure` sets the gradients on `batches`."""
    needs = {each: _required_arguments(each.step) for each in twins}
    if 0 in needs.values():
        closure()
    for each, count in needs.items():
        arguments: list[Any] = [closure] * count
        if count == 2:
            if len(batches) > 1:
                raise ValueError(f"{type(each).__name__} needs examples that have one shape")
            batch = batches[0].copy(each.param_groups[0]["params"][0].device, torch.float32)
            arguments = [batch.inputs, batch.target]
        each.step(*arguments)


def trial_window(
    probe: Probe, optimizers: Sequence[Optimizer], training: Training, steps: int
) -> Window:
    """Steps from the model's present weights, on batches of the probe. Nothing is left changed."""
    held = weights_of(optimizers)
    twins = [
        twin(each, [*held, *probe.model.parameters(), *probe.model.modules()])
        for each in optimizers
    ]
    # Where a warm-up begins or a decay ends, the steps may be lost to rounding.
    peak = reference_rate(twins, "initial_lr")
    if (lr := reference_rate(twins)) == 0 or lr < _LEAST_OF_PEAK * peak:
        for group in (group for each in twins for group in each.param_groups):
            group["lr"] = _LEAST_OF_PEAK * group["initial_lr"] if peak > 0 else _FIRST_RATE
    window, isolation = Window.opened(trainable(probe.model)), probe.isolation()
    with ExitStack() as stack:
        stack.enter_context(substituted((p, local(p).detach().clone()) for p in held))
        for p in {*held, *window.weights}:
            override(stack, p, "grad", None)
        stack.enter_context(isolation.same_draws())
        for seed, batches in enumerate(itertools.islice(_batches(probe, training), steps)):

            def closure(batches: list[Batch] = batches, seed: int = seed) -> Tensor:
                return _set_gradients(probe, batches, training, seed)

            with ExitStack() as own:
                if any(_required_arguments(each.step) == 2 for each in twins):  # it runs the model
                    own.enter_context(probe.isolation())
                isolation.reseed(seed)
                take_step(twins, closure, batches)
            window.add_step(reference_rate(twins))
    return window


def _batches(probe: Probe, training: Training) -> Iterable[list[Batch]]:
    """Mini-batches come from half of the probe, as a step flatters the examples that it saw."""
    batches = probe.batches()
    pool = Pool(batches, probe.sizes, probe.ranks)
    if training.sampling_variance == 0 or pool.units < 4:
        return itertools.repeat(batches)
    own_size = probe.samples / sum(probe.ranks.each(len(batches)))
    size = own_size if own_size < probe.samples else _BATCH_SIZE
    size = training.batch_size if training.batch_size > 0 else size
    half = torch.randperm(pool.units, generator=private_generator(probe.seed))[: pool.units // 2]
    count = min(max(round(size / pool.unit_size), 1), len(half))
    return map(pool.take, itertools.cycle(half[: len(half) - len(half) % count].split(count)))


def _set_gradients(probe: Probe, batches: list[Batch], training: Training, seed: int) -> Tensor:
    options: Any = {"examples": probe.examples, "derivatives": "autograd", "ranks": probe.ranks}
    try:
        objective = Objective(probe.model, probe.loss_fn, batches, probe.reduction, seed, **options)
    except EmptyLossError:
        return torch.zeros(())
    gradient, layout = objective.gradient().mul_(training.scale(objective)), objective.layout
    if training.clip is not None:
        gradient *= min(1, training.clip / (layout.norm(gradient) or 1))
    for p, part in zip(layout.parameters, layout.split(gradient), strict=True):
        p.grad = torch.zeros_like(p)
        local(p.grad).copy_(part)
    return torch.tensor(objective.value(), dtype=torch.float64)


def _required_arguments(function: Callable[..., Any]) -> int:
    """None for most steps, a closure for L-BFGS, and a batch's inputs and target for ours."""
    parameters = inspect.signature(function).parameters.values()
    return sum(
        (p.default is p.empty or p.name == "y") and p.kind is p.POSITIONAL_OR_KEYWORD
        for p in parameters
    )
