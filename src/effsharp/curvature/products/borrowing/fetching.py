"""Weights that live on several ranks, as autograd sees them.

A scalar leaf stands for each. A backward pass sends the weight's gradient g to the ranks. If it
builds a graph instead, the leaf gets a scalar that stands for gᵀv, whose derivative fetches v.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

import torch
from torch import Tensor

from effsharp.curvature.products.inspection import nodes_behind

_VIEWS = {"TBackward0", "TransposeBackward0", "PermuteBackward0", "ViewBackward0"}
_VIEWS |= {"ExpandBackward0", "UnsafeViewBackward0", "ReshapeAliasBackward0"}


class Shards(Protocol):
    def fetch_weight(self, index: int) -> Tensor: ...

    def fetch_direction(self, index: int) -> Tensor: ...

    def send_gradient(self, index: int, gradient: Tensor) -> None: ...


class Fetching(dict[str, Any]):
    """A module's `_parameters`, where looking one up by name reads it."""

    def __init__(
        self, stand_ins: dict[str, Any], indices: dict[str, int], read: Callable[[int], Tensor]
    ) -> None:
        super().__init__(stand_ins)
        self._indices, self._read = indices, read

    def __getitem__(self, name: str) -> Any:
        if name in self._indices:
            return self._read(self._indices[name])
        return super().__getitem__(name)


class Fetched(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, _: Tensor, shards: Shards, index: int) -> Tensor:
        ctx.shards, ctx.index = shards, index
        ctx.set_materialize_grads(False)
        return shards.fetch_weight(index)

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> Any:
        if gradient is not None and torch.is_grad_enabled():
            return _Projected.apply(gradient, ctx.shards, ctx.index), None, None
        if gradient is not None:
            ctx.shards.send_gradient(ctx.index, gradient)
        return None, None, None


class _Projected(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gradient: Tensor, shards: Shards, index: int) -> Tensor:
        ctx.shards, ctx.index = shards, index
        return gradient.new_zeros(())

    @staticmethod
    def backward(ctx: Any, _: Any) -> Any:
        return ctx.shards.fetch_direction(ctx.index), None, None


def send_early(loss: Tensor, gradients: Sequence[Tensor]) -> None:
    """Make a product send what it finds of a weight's gradient at once.

    It passes each layer twice. Autograd would keep the first part until the second is there, and
    so at the turn it would hold a whole vector.
    """
    for node in nodes_behind(*gradients) - nodes_behind(loss):
        paths = [_path_to_weight(following) for following, _ in node.next_functions]
        if any(paths):
            node.register_hook(partial(_send, paths))


def _path_to_weight(node: Any) -> list[Any]:
    views = []
    while type(node).__name__ in _VIEWS:
        views.append(node)
        node = node.next_functions[0][0]
    return [*views, node] if type(node).__name__ == "FetchedBackward" else []


def _send(paths: list[list[Any]], gradients: Sequence[Any], _: Any) -> tuple[Any, ...]:
    for path, gradient in zip(paths, gradients, strict=True):
        if path and gradient is not None:
            for view in path[:-1]:
                gradient = view(gradient)
            path[-1].shards.send_gradient(path[-1].index, gradient)
    return tuple(None if path else g for path, g in zip(paths, gradients, strict=True))
