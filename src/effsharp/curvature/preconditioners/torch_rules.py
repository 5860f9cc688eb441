"""The steps of `torch.optim`'s optimizers."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from effsharp.curvature.devices import read
from effsharp.curvature.preconditioners.step_rule import (
    Group,
    Inverse,
    StepRule,
    decay,
    heavy_ball,
    running_mean,
)
from effsharp.curvature.vectors import norm


def sgd(_: Optimizer, group: Group) -> StepRule:
    momentum = heavy_ball(group["momentum"], 1.0, group["nesterov"], group["dampening"])
    return StepRule(**momentum, **decay(group, False))


def adam(optimizer: Optimizer, group: Group) -> StepRule:
    is_decoupled = group.get("decoupled_weight_decay", isinstance(optimizer, torch.optim.AdamW))
    inverse = _adams_inverse(optimizer, group, group["amsgrad"])
    return StepRule(**running_mean(group), inverse=inverse, **decay(group, is_decoupled))


def nadam(optimizer: Optimizer, group: Group) -> StepRule:
    """It steps along (1 − μₜ)g + μₜ₊₁m, where m is Adam's mean and μ grows to β₁."""
    beta, step = group["betas"][0], _steps(optimizer, group)
    now, later = (beta * (1 - 0.96 ** (t * group["momentum_decay"]) / 2) for t in (step, step + 1))
    return StepRule(
        limit=2 / (1 - now + later * (1 - beta) / (1 + beta)),
        gain=1 - now + later,
        inverse=_adams_inverse(optimizer, group),
        **decay(group, group["decoupled_weight_decay"]),
    )


def radam(optimizer: Optimizer, group: Group) -> StepRule:
    """P is I until v has more than five degrees of freedom ρ, and then Adam's, rectified."""
    beta = group["betas"][1]

    def inverse(state: Group, _: Tensor) -> Inverse:
        correction, final = 1 - beta ** state["step"], 2 / (1 - beta) - 1
        if (rho := final - 2 * state["step"] * beta ** state["step"] / correction) <= 5:
            return 1.0
        rectifier = (rho - 4) * (rho - 2) * final / ((final - 4) * (final - 2) * rho)
        return math.sqrt(rectifier * correction) / (state["exp_avg_sq"].sqrt() + group["eps"])

    weight_decay = decay(group, group["decoupled_weight_decay"])
    return StepRule(**running_mean(group), inverse=from_state(optimizer, inverse), **weight_decay)


def adamax(optimizer: Optimizer, group: Group) -> StepRule:
    inverse = from_state(optimizer, lambda state, _: state["exp_inf"].reciprocal())
    return StepRule(**running_mean(group), inverse=inverse, **decay(group, False))


def rmsprop(optimizer: Optimizer, group: Group) -> StepRule:
    def inverse(state: Group, _: Tensor) -> Inverse:
        variance = state["square_avg"] - (state["grad_avg"] ** 2 if group["centered"] else 0)
        return variance.sqrt_().add_(group["eps"]).reciprocal_()

    momentum = heavy_ball(group["momentum"])
    return StepRule(**momentum, inverse=from_state(optimizer, inverse), **decay(group, False))


def adagrad(optimizer: Optimizer, group: Group) -> StepRule:
    scale = 1 / (1 + max(_steps(optimizer, group) - 1, 0) * group["lr_decay"])
    inverse = from_state(optimizer, lambda state, _: 1 / state["sum"].sqrt().add_(group["eps"]))
    return StepRule(**heavy_ball(0.0, scale), inverse=inverse, **decay(group, False))


def adafactor(optimizer: Optimizer, group: Group) -> StepRule:
    """P takes in the weights' size, the cap 1/√t on the rate, and the clipping of the update."""

    def inverse(state: Group, p: Tensor) -> Inverse:
        least, least_size = group["eps"]
        least = torch.finfo(p.dtype).eps if least is None else least
        if p.ndim > 1:
            rows = state["row_var"]
            variance = rows @ state["col_var"] / rows.mean(-2, keepdim=True).clamp(min=least)
        else:
            variance = state["variance"]
        diagonal = variance.clamp(min=least**2).rsqrt()
        clipping = 1 if p.grad is None else max(1, _rms(diagonal * p.grad) / group["d"])
        cap = 1 / max(1, float(group["lr"]) * math.sqrt(state["step"]))
        return diagonal * (max(least_size, _rms(p)) * cap / clipping)

    return StepRule(inverse=from_state(optimizer, inverse), **decay(group, True))


def from_state(
    optimizer: Optimizer, inverse: Callable[[Group, Tensor], Inverse]
) -> Callable[[Tensor], Inverse]:
    """`inverse(state, parameter)` for those that have stepped, in at least float32."""

    def widened(value: Any) -> Any:
        is_tensor = isinstance(value, Tensor)
        return value.to(torch.promote_types(value.dtype, torch.float32)) if is_tensor else value

    @cache
    def steps() -> dict[Tensor, float]:
        """A fused optimizer counts them on the device."""
        counts = {p: state["step"] for p, state in optimizer.state.items() if "step" in state}
        return dict(zip(counts, read(list(counts.values())), strict=True))

    def of(p: Tensor) -> Inverse:
        if not (state := optimizer.state.get(p)) or not (step := steps().get(p, 1)):
            return None
        return inverse({name: widened(value) for name, value in state.items()} | {"step": step}, p)

    return of


def _adams_inverse(
    optimizer: Optimizer, group: Group, amsgrad: bool = False
) -> Callable[[Tensor], Inverse]:
    def inverse(state: Group, _: Tensor) -> Inverse:
        correction = 1 - float(group["betas"][1]) ** state["step"]
        moment = state["max_exp_avg_sq" if amsgrad else "exp_avg_sq"] / correction
        return moment.sqrt_().add_(group["eps"]).reciprocal_()

    return from_state(optimizer, inverse)


def _steps(optimizer: Optimizer, group: Group) -> float:
    steps = read([optimizer.state.get(p, {}).get("step", 0) for p in group["params"]])
    return max(steps, default=0)


def _rms(tensor: Tensor) -> float:
    return norm(tensor.detach().flatten()) / math.sqrt(tensor.numel())
