"""Scalar-preconditioned gradient descent."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.optim import Optimizer
from torch.optim.optimizer import ParamsT

from effsharp.curvature.devices import widest_dtype
from effsharp.curvature.errors import NonFiniteError, require_non_negative, require_positive
from effsharp.curvature.solvers.preconditioner import Diagonal
from effsharp.curvature.vectors import Layout


class SPGD(Optimizer):
    """θ ← θ − η g/(‖g‖² + γₜ), with one norm over all parameters and γₜ = γ/(1 + decay · t)."""

    def __init__(
        self, params: ParamsT, lr: float, damping: float, damping_decay: float = 0.0
    ) -> None:
        require_positive(lr=lr, damping=damping)
        require_non_negative(damping_decay=damping_decay)
        defaults = {"lr": lr, "damping": damping, "damping_decay": damping_decay}
        super().__init__(params, defaults | {"step": 0, "denominator": None})

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update from `.grad`, after calling `closure` if there is one."""
        with torch.enable_grad():
            loss = None if closure is None else closure()
        with torch.no_grad():
            gradients = [p.grad for group in self.param_groups for p in group["params"]]
            squares = [
                (g.to(widest_dtype(g.device)) ** 2).sum() for g in gradients if g is not None
            ]
            squared_norm = torch.stack(squares).sum().item() if squares else 0.0
            if not math.isfinite(squared_norm):
                raise NonFiniteError("the gradient is not finite: training has diverged")
            for group in self.param_groups:
                damping = group["damping"] / (1 + group["damping_decay"] * group["step"])
                group["denominator"] = squared_norm + damping
                group["step"] += 1
                for p in group["params"]:
                    if p.grad is not None:
                        p.sub_(p.grad, alpha=group["lr"] / group["denominator"])
        return loss

    def preconditioner(self) -> Diagonal:
        """P = (‖g‖² + γₜ)I, from the latest step."""
        if any(group["denominator"] is None for group in self.param_groups):
            raise ValueError("SPGD has no preconditioner before its first step")
        owned = [(p, group["denominator"]) for group in self.param_groups for p in group["params"]]
        layout = Layout(p for p, _ in owned)
        inverse = layout.zeros()
        for part, (_, denominator) in zip(layout.split(inverse), owned, strict=True):
            part.fill_(1 / denominator)
        return Diagonal(inverse)
