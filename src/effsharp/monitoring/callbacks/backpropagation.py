"""The loss that a training step trains on is the one that it backpropagates."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from effsharp.curvature.products.borrowing.journal import Journal
from effsharp.curvature.products.inspection import is_in_place


def backpropagated(step: Callable[[], object]) -> Tensor:
    """The sum of what `step()` calls `backward` on. No backward pass takes place."""
    with _Interception() as seen:
        step()
    if not seen.losses:
        raise ValueError("the training step calls no backward pass")
    return sum(seen.losses[1:], seen.losses[0])


class _Interception(Journal):
    """What follows a backward pass, such as a teacher's update, would spoil the graph that is kept.

    So from then on, nothing older is written, and gradients read as zeros.
    """

    def __init__(self) -> None:
        super().__init__()
        self.losses: list[Tensor] = []
        self._has_strayed = False

    def __torch_function__(
        self, func: Callable[..., Any], types: Iterable[type], args: Any = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        attribute = func.__self__.__name__ if name in ("__get__", "__set__") else None  # type: ignore[attr-defined]
        if name == "backward":
            return self._note(args[0], kwargs)
        if (name, attribute) == ("__set__", "grad"):
            return None
        if not self.losses:
            return func(*args, **kwargs)
        if attribute == "grad":
            self._has_strayed = True
            return torch.zeros_like(args[0]) if args[0].requires_grad else None
        if name == "detach" and not args[0].ndim:  # a loss for the log cuts no graph
            return torch.detach_copy(args[0])
        if (attribute == "data" and name == "__set__") or self._overwrites(name, args):
            self._has_strayed = True
            return None if attribute else args[0]
        return super().__torch_function__(func, types, args, kwargs)

    def _overwrites(self, name: str, args: Any) -> bool:
        if not args or not is_in_place(name) or name == "requires_grad_":
            return False
        written = args[0] if isinstance(args[0], list | tuple) else [args[0]]
        return any(self.is_old(tensor) and tensor.ndim for tensor in written)

    def _note(self, tensors: Any, options: dict[str, Any]) -> None:
        if self._has_strayed or options.get("inputs") is not None:
            raise ValueError(
                "the training step has no one loss: it reads gradients or changes weights between "
                "its backward passes, or limits one to some inputs"
            )
        tensors = tensors if isinstance(tensors, list | tuple) else [tensors]
        seeds = options.get("gradient", options.get("grad_tensors"))
        seeds = seeds if isinstance(seeds, list | tuple) else [seeds] * len(tensors)
        for tensor, seed in zip(tensors, seeds, strict=True):
            self.losses.append(tensor if seed is None else (tensor * seed.detach()).sum())
