"""Reach the tensors inside batches and model outputs, whatever holds them."""

import copy
import functools
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence


def map_tensors(function: Callable[[Tensor], Tensor], tree: Any) -> Any:
    """Apply `function` to each tensor. Containers that change are copied, never modified."""
    return _visit(function, tree, ())


def copied(tree: Any, convert: Callable[[Tensor], Tensor] = Tensor.clone) -> Any:
    """A tree of copies, in which a tensor that stood in two places is still one tensor."""
    return map_tensors(functools.cache(convert), tree)


def tensors_in(tree: Any) -> list[Tensor]:
    found: list[Tensor] = []

    def note(tensor: Tensor) -> Tensor:
        found.append(tensor)
        return tensor

    map_tensors(note, tree)
    return found


def is_plain(value: Any) -> bool:
    """Whether it is a dense tensor with memory of its own, which one inside a `vmap` has not."""
    if type(value) not in (Tensor, nn.Parameter) or value.layout != torch.strided:
        return False
    return not value.is_nested and torch.func.debug_unwrap(value, recurse=False) is value


def _visit(function: Callable[[Tensor], Tensor], node: Any, ancestors: tuple[int, ...]) -> Any:
    if isinstance(node, Tensor):
        return function(node)
    if id(node) in ancestors:
        return node
    old = _children(node)
    new = {key: _visit(function, child, (*ancestors, id(node))) for key, child in old.items()}
    return node if all(new[key] is old[key] for key in old) else _rebuild(node, new)


def _children(node: Any) -> Mapping[Any, Any]:
    if isinstance(node, PackedSequence):  # its batch sizes must stay on the CPU
        return {name: part for name, part in node._asdict().items() if name != "batch_sizes"}
    if isinstance(node, Mapping):
        return dict(node)
    if isinstance(node, list | tuple):
        return dict(enumerate(node))
    if isinstance(node, nn.Module | type) or type(node).__module__ == "builtins":
        return {}
    slots = {name: getattr(node, name, None) for name in getattr(node, "__slots__", ())}
    return getattr(node, "__dict__", None) or slots


def _rebuild(node: Any, children: dict[Any, Any]) -> Any:
    if isinstance(node, PackedSequence):
        return node._replace(**children)
    if isinstance(node, list | tuple):
        return getattr(node, "_make", type(node))(list(children.values()))
    if isinstance(node, Mapping) and not isinstance(node, MutableMapping):
        return children
    clone = copy.copy(node)
    for key, child in children.items():
        if isinstance(clone, MutableMapping):
            clone[key] = child
        else:
            object.__setattr__(clone, key, child)  # frozen dataclasses too
    return clone
