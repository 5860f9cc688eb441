"""One trial: copies of the user's optimizers step the weights that the model has been lent."""

import copy
import inspect
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from effsharp.curvature.preconditioners.of_optimizers import reference_rate, weights_of
from effsharp.curvature.products.batches import Batch
from effsharp.curvature.products.borrowing.isolation import Isolation


class Trial:
    """Use while the weights hold copies.

    `set_gradients(batches, step)` gives the loss. An optimizer that runs the model itself does so
    inside `own_pass()`.
    """

    def __init__(
        self,
        optimizers: Sequence[Optimizer],
        roots: Iterable[nn.Module],
        isolation: Isolation,
        set_gradients: Callable[[list[Batch], int], Tensor],
        own_pass: Callable[[], AbstractContextManager[Any]] = nullcontext,
    ) -> None:
        held = (part for root in roots for part in (*root.parameters(), *root.modules()))
        shared = [*weights_of(optimizers), *held]
        self.optimizers = [_twin(each, shared) for each in optimizers]
        self.steps = 0
        self._isolation, self._set_gradients, self._own_pass = isolation, set_gradients, own_pass
        self._needs = {each: _required_arguments(each.step) for each in self.optimizers}
        self._groups = [group for each in self.optimizers for group in each.param_groups]
        self._ratios: list[float] = []

    @property
    def rate(self) -> float:
        """Of the first group that moves. Setting it keeps the ratios of the groups' peak rates."""
        return reference_rate(self.optimizers)

    @rate.setter
    def rate(self, rate: float) -> None:
        self._ratios = self._ratios or _ratios(self._groups)
        for group, ratio in zip(self._groups, self._ratios, strict=True):
            group["lr"] = rate * ratio

    def step(self, batches: list[Batch], seed: int = 0) -> None:
        """The model's random draws depend on `seed` and on the step alone."""
        step, self.steps = self.steps, self.steps + 1

        def closure() -> Tensor:
            self._isolation.reseed(seed + step)
            return self._set_gradients(batches, step)

        with self._own_pass() if 2 in self._needs.values() else nullcontext():
            self._isolation.reseed(seed + step)
            if 0 in self._needs.values():
                closure()
            for each, count in self._needs.items():
                count += hasattr(each, "second_step")  # SAM takes a gradient, and then a closure
                each.step(*(_pair(each, batches) if count == 2 else [closure] * count))

    def finish(self) -> None:
        """A schedule-free optimizer's result is the average that it has kept."""
        for each in self.optimizers:
            if hasattr(each, "eval"):
                each.eval()


def runs_the_model(optimizers: Sequence[Optimizer]) -> bool:
    return any(_required_arguments(each.step) == 2 for each in optimizers)


def _ratios(groups: list[dict[str, Any]]) -> list[float]:
    # A warm-up may have set every rate to 0.
    key = "initial_lr" if all("initial_lr" in group for group in groups) else "lr"
    if any(group.get(key) is None for group in groups):
        raise ValueError("the optimizer has no learning rate to vary")
    rates = [float(group[key]) for group in groups]
    first = next(filter(None, rates), 0.0)
    return [rate / first if first else 1.0 for rate in rates]


def _twin(optimizer: Optimizer, shared: Iterable[Any]) -> Optimizer:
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


def _pair(optimizer: Optimizer, batches: list[Batch]) -> list[Any]:
    if len(batches) > 1:
        raise ValueError(
            f"{type(optimizer).__name__} takes one batch a step, of examples that have one shape"
        )
    batch = batches[0].copy(optimizer.param_groups[0]["params"][0].device, torch.float32)
    return [batch.inputs, batch.target]


def _required_arguments(function: Callable[..., Any]) -> int:
    """None for most steps, a closure for L-BFGS, and a batch's inputs and target for ours."""
    parameters = inspect.signature(function).parameters.values()
    return sum(
        (p.default is p.empty or p.name == "y") and p.kind is p.POSITIONAL_OR_KEYWORD
        for p in parameters
    )
