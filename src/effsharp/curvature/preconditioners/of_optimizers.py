"""The preconditioner and the stability threshold of optimizers that are in use."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import Tensor
from torch.optim import Optimizer

from effsharp.curvature.errors import NonFiniteError
from effsharp.curvature.preconditioners.assembly import Assembled, Block, OnOneWeight
from effsharp.curvature.preconditioners.known_optimizers import step_rules
from effsharp.curvature.preconditioners.step_rule import Group, StepRule
from effsharp.curvature.solvers.preconditioner import (
    Diagonal,
    PreconditionedOptimizer,
    Preconditioner,
)
from effsharp.curvature.vectors import Layout

Optimizers = Optimizer | Sequence[Optimizer]
_WRAPPERS = {"AcceleratedOptimizer", "LightningOptimizer", "_FabricOptimizer"}


class NoStepError(ValueError):
    """An optimizer has not yet taken the step that would give it a P."""


def as_optimizers(given: Optimizers) -> list[Optimizer]:
    optimizers: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    optimizers = list(map(_unwrapped, optimizers))
    if not optimizers or not all(isinstance(each, Optimizer) for each in optimizers):
        raise TypeError(
            f"optimizer must be a torch.optim.Optimizer or a list of them, got {given!r}"
        )
    owned = [{p for group in each.param_groups for p in group["params"]} for each in optimizers]
    if sum(map(len, owned)) != len(set().union(*owned)):
        raise ValueError("two of the optimizers hold the same parameter")
    for each in optimizers:
        settings = [vars(each), *each.param_groups]
        if any(holder.get("maximize") for holder in settings):
            name = type(each).__name__
            raise ValueError(f"{name} with maximize=True is not supported: negate the loss instead")
    return optimizers


def _unwrapped(optimizer: Any) -> Any:
    """Trainers' wrappers only decide when the optimizer inside them steps."""
    while _WRAPPERS.intersection(kind.__name__ for kind in type(optimizer).__mro__):
        optimizer = optimizer.optimizer
    return optimizer


def weights_of(optimizers: Iterable[Optimizer]) -> list[Any]:
    return [p for each in optimizers for group in each.param_groups for p in group["params"]]


def require_any_held(parameters: Iterable[Tensor], held: Iterable[Tensor]) -> None:
    if set(held).isdisjoint(parameters):
        raise ValueError("the optimizer holds none of the model's trainable parameters")


def reference_rate(optimizers: Sequence[Optimizer], key: str = "lr") -> float:
    """The learning rate that the others are relative to: that of the first group that moves."""
    rates = (group.get(key) for each in optimizers for group in each.param_groups)
    return next((math.nan if lr is None else float(lr) for lr in rates if lr != 0), 0.0)


@dataclass(frozen=True)
class Part:
    """A parameter group."""

    optimizer: Optimizer
    group: Group
    rule: StepRule
    rate: float
    """Its learning rate over the reference."""

    @property
    def clip_factor(self) -> float:
        return float(getattr(self.optimizer, "clip_factor", 1.0))


class Stepping:
    """The latest step of one or several optimizers, as that of one with the reference group's rule.

    Raises `TypeError` if the step of any of them is not known.
    """

    def __init__(self, given: Optimizers) -> None:
        self.optimizers = as_optimizers(given)
        self.lr = reference_rate(self.optimizers)
        self.parts = [
            Part(each, group, rule, self._rate(group))
            for each in self.optimizers
            for group, rule in zip(each.param_groups, step_rules(each), strict=True)
        ]
        self.reference = next(part for part in self.parts if part.rate)
        self.limit, self.gain = self.reference.rule.limit, self.reference.rule.gain

    def _rate(self, group: Group) -> float:
        if self.lr:
            return float(group["lr"]) / self.lr
        # A warm-up starts from 0, and its scheduler has noted the rates that it leads to.
        first = reference_rate(self.optimizers, "initial_lr")
        return float(group.get("initial_lr", 0)) / first if first > 0 else 1.0

    @property
    def is_adaptive(self) -> bool:
        """Whether P may respond to the gradients. One that is made of plain numbers does not."""
        return any(
            isinstance(part.optimizer, PreconditionedOptimizer)
            or not all(isinstance(part.rule.inverse(p), float | int) for p in part.group["params"])
            for part in self.parts
        )

    def at_threshold(self, part: Part) -> float:
        """A part's step over the reference's, for a gradient that alternates in sign."""
        return part.rate * self.limit / part.rule.limit

    def at_rest(self, part: Part) -> float:
        """The same for a constant gradient."""
        return part.rate * (1 if part.rule.gain == self.gain else part.rule.gain / self.gain)

    def preconditioner(
        self, layout: Layout, share: Callable[[Part], float] | None = None
    ) -> Preconditioner | None:
        """P over the weights of `layout`, or `None` for the identity. `share` scales P⁻¹."""
        share = share or self.at_threshold
        shares = {p: share(part) for part in self.parts for p in part.group["params"]}
        require_any_held(layout.parameters, shares)
        pieces = [piece for each in self.optimizers for piece in self._pieces(each, shares, layout)]
        blocks = [piece for piece in pieces if isinstance(piece, Block)]
        diagonals = dict(piece for piece in pieces if not isinstance(piece, Block))
        if blocks and layout.is_sharded:
            raise ValueError("a preconditioner that is not diagonal cannot be sharded")
        if not pieces:
            names = " and ".join(type(each).__name__ for each in self.optimizers)
            raise NoStepError(f"{names} has no preconditioner before its first step")
        if len(pieces) == len(blocks) == 1 and blocks[0].spans(layout):
            return blocks[0].inner
        entries = [diagonals.get(p, 0.0) for p in layout.parameters]
        if all(not isinstance(entry, Tensor) and entry == 1 for entry in entries):
            return None
        inverse = layout.zeros()
        for index, (view, entry) in enumerate(zip(layout.split(inverse), entries, strict=True)):
            is_tensor = isinstance(entry, Tensor) and entry.ndim
            view += layout.own_part(index, cast(Tensor, entry)) if is_tensor else entry
        if not math.isfinite(layout.total(inverse.max().item() if layout.size else 0.0)):
            raise NonFiniteError(
                "the optimizer's second moments are not finite, or its eps is zero"
            )
        return Assembled(layout, Diagonal(inverse), blocks) if blocks else Diagonal(inverse)

    def _pieces(
        self, optimizer: Optimizer, shares: dict[Tensor, float], layout: Layout
    ) -> Iterator[Block | tuple[Tensor, Tensor | float]]:
        """Blocks of P⁻¹, and its diagonal on each weight that lies in none."""
        rules = {
            p: part.rule
            for part in self.parts
            if part.optimizer is optimizer
            for p in part.group["params"]
        }
        if not isinstance(optimizer, PreconditionedOptimizer):
            for p in (p for p in layout.parameters if p in rules):
                if callable(inverse := rules[p].inverse(p)):
                    yield Block(Layout([p], torch.float64), OnOneWeight(p, inverse), shares[p])
                elif inverse is not None:
                    yield p, inverse if shares[p] == 1 else inverse * shares[p]
            return
        own, weights = optimizer.preconditioner(), Layout(rules, torch.float64)
        if isinstance(own, Diagonal):
            for p, inverse in zip(rules, weights.split(own.inverse), strict=True):
                yield p, inverse * shares[p]
        elif len(rates := {shares[p] for p in rules}) > 1:
            raise ValueError("groups with different learning rates need a diagonal preconditioner")
        else:
            yield Block(weights, own, rates.pop())


def uniform_inverse(optimizer: Optimizer, layout: Layout) -> float | None:
    """The c for which P⁻¹ = cI, if every weight moves at the same rate."""
    metric = Stepping(optimizer).preconditioner(layout)
    if not isinstance(metric, Diagonal):
        return 1.0 if metric is None else None
    least, most = map(float, metric.inverse.aminmax())
    return most if 0 < least == most else None
