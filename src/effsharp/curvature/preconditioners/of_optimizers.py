"""The preconditioner and the stability threshold of an optimizer that is in use."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.optim import SGD, Adagrad, Adam, AdamW, Optimizer, RMSprop

from effsharp.curvature.errors import NonFiniteError
from effsharp.curvature.solvers.preconditioner import (
    Diagonal,
    PreconditionedOptimizer,
    Preconditioner,
)
from effsharp.curvature.vectors import Layout

Group = Mapping[str, Any]

# Exact types: a subclass may step with anything.
_TORCH_OPTIMIZERS = (SGD, Adam, AdamW, RMSprop, Adagrad)


def require_supported(optimizer: Optimizer) -> None:
    name = type(optimizer).__name__
    known = type(optimizer) in _TORCH_OPTIMIZERS or isinstance(optimizer, PreconditionedOptimizer)
    if not known:
        raise TypeError(
            f"the preconditioner of {name} is not known. Supported are torch.optim's "
            f"{', '.join(cls.__name__ for cls in _TORCH_OPTIMIZERS)}, effsharp.optim, and any "
            "optimizer with a preconditioner() method."
        )
    if any(group.get("maximize") for group in optimizer.param_groups):
        raise ValueError(f"{name} with maximize=True is not supported: negate the loss instead")


def reference_group(optimizer: Optimizer) -> Group:
    """The group whose learning rate the others are relative to: the first one that moves."""
    groups = optimizer.param_groups
    return next((group for group in groups if float(group["lr"]) > 0), groups[0])


def stability_threshold(optimizer: Optimizer, lr: float | None = None) -> float:
    """The λ_max(P⁻¹H) above which the optimizer diverges on a quadratic, with P held fixed."""
    group = reference_group(optimizer)
    gain = _gain(optimizer, group if lr is None else {**group, "lr": lr})
    return 2 / gain if gain else math.inf


def is_unpreconditioned(optimizer: Optimizer, layout: Layout) -> bool:
    """Whether P = I: plain SGD, with every weight moving at the same rate."""
    rates = _relative_rates(optimizer)
    return type(optimizer) is SGD and all(rates.get(p) == 1 for p in layout.parameters)


def optimizer_preconditioner(optimizer: Optimizer, layout: Layout) -> Preconditioner | None:
    """The P of the latest step over the weights of `layout`, or `None` for the identity."""
    require_supported(optimizer)
    rates = _relative_rates(optimizer)
    if not any(p in rates for p in layout.parameters):
        raise ValueError("the optimizer holds none of the model's trainable parameters")
    if isinstance(optimizer, PreconditionedOptimizer):
        return _embedded(optimizer.preconditioner(), rates, layout)
    if is_unpreconditioned(optimizer, layout):
        return None

    groups = {p: group for group in optimizer.param_groups for p in group["params"]}
    inverse, moved = layout.zeros(), False
    for p, part in zip(layout.parameters, layout.split(inverse), strict=True):
        if p not in groups:
            continue
        state = optimizer.state.get(p, {})
        if type(optimizer) is SGD:
            part.fill_(rates[p])
        elif float(state.get("step", 0)) > 0:
            root = _second_moment(optimizer, groups[p], state, layout.dtype).sqrt()
            part.copy_(root.add_(groups[p]["eps"]).reciprocal_().mul_(rates[p]))
        else:
            continue  # this weight has never had a gradient
        moved = True
    if not moved:
        raise ValueError(f"{type(optimizer).__name__} has no preconditioner before its first step")
    if not math.isfinite(inverse.max().item()):
        raise NonFiniteError("the optimizer's second moments are not finite, or its eps is zero")
    return Diagonal(inverse)


def _relative_rates(optimizer: Optimizer) -> dict[Tensor, float]:
    reference = _gain(optimizer, reference_group(optimizer))
    rates: dict[Tensor, float] = {}
    for group in optimizer.param_groups:
        rate = _gain(optimizer, group) / reference if reference else 1.0
        rates |= dict.fromkeys(group["params"], rate)
    return rates


def _second_moment(optimizer: Optimizer, group: Group, state: Group, dtype: torch.dtype) -> Tensor:
    if type(optimizer) is Adagrad:
        return state["sum"].to(dtype)
    if type(optimizer) is RMSprop:
        mean_square = state["square_avg"].to(dtype)
        return mean_square - state["grad_avg"].to(dtype) ** 2 if group["centered"] else mean_square
    moment = state["max_exp_avg_sq" if group["amsgrad"] else "exp_avg_sq"]
    return moment.to(dtype) / (1 - float(group["betas"][1]) ** float(state["step"]))


def _gain(optimizer: Optimizer, group: Group) -> float:
    """The step per unit of a gradient that alternates in sign, as it does at the threshold."""
    lr = float(group["lr"])
    if "betas" in group:
        beta = float(group["betas"][0])
        return lr * (1 - beta) / (1 + beta)
    if type(optimizer) is Adagrad:
        steps = (float(optimizer.state.get(p, {}).get("step", 0)) for p in group["params"])
        return lr / (1 + max(max(steps, default=0) - 1, 0) * group["lr_decay"])
    beta = group.get("momentum", 0.0)
    if group.get("nesterov"):
        return lr * (1 + 2 * beta) / (1 + beta)
    return lr * (1 - group.get("dampening", 0.0)) / (1 + beta) if beta else lr


def _embedded(own: Preconditioner, rates: dict[Tensor, float], layout: Layout) -> Preconditioner:
    """Move a preconditioner from the optimizer's order of weights to the model's."""
    same_order = list(map(id, rates)) == list(map(id, layout.parameters))
    if same_order and all(rate == 1 for rate in rates.values()):
        return own
    moved = _Reordered(own, Layout(rates, torch.float64), Layout(layout.parameters, torch.float64))
    scale = layout.flatten([torch.full_like(p, rates.get(p, 0.0)) for p in layout.parameters])
    if isinstance(own, Diagonal):
        return Diagonal(moved.solve(scale).to(layout.dtype))
    if any(rate != 1 for rate in rates.values()):
        raise ValueError("groups with different learning rates need a diagonal preconditioner")
    return moved


@dataclass(frozen=True)
class _Reordered:
    inner: Preconditioner
    inner_layout: Layout
    layout: Layout

    def solve(self, vector: Tensor) -> Tensor:
        solution = self.inner.solve(_translate(vector, self.layout, self.inner_layout))
        return _translate(solution, self.inner_layout, self.layout)


def _translate(vector: Tensor, source: Layout, target: Layout) -> Tensor:
    parts = dict(zip(source.parameters, source.split(vector), strict=True))
    return target.flatten([parts.get(p) for p in target.parameters])
