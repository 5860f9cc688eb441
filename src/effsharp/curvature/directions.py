"""Directions in weight space: random ones, and those that a user gives."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from effsharp.curvature.devices import moved
from effsharp.curvature.estimate import Estimate
from effsharp.curvature.vectors import Layout

Given = Tensor | Estimate | nn.Module | Mapping[str, Any]


@dataclass(frozen=True)
class Direction:
    """`vector` is flat. Towards a checkpoint, `others` has the change of what is not trained."""

    name: str
    vector: Tensor
    others: dict[Tensor, Tensor] = field(default_factory=dict)


def filter_normalised(layout: Layout, generator: torch.Generator, name: str) -> Direction:
    """Gaussian, with each filter as long as the weights' own (Li et al., 2018).

    A filter is a slice along a weight's first dimension. Biases and norms' scales stay still,
    unless the model has nothing else.
    """
    vector = layout.cast(layout.normal(generator))
    has_filters = any(p.ndim > 1 for p in layout.parameters)
    for part, weight in zip(layout.split(vector), layout.parameters, strict=True):
        if has_filters and weight.ndim <= 1:
            part.zero_()
        elif weight.numel():
            rows = part.view(len(part) if has_filters else 1, -1)
            lengths = layout.cast(weight.detach()).reshape(rows.shape).norm(dim=1, keepdim=True)
            rows.mul_(lengths / rows.norm(dim=1, keepdim=True))
    if not vector.any():
        raise ValueError("the weights are all zero, and so is a filter-normalised direction")
    return Direction(name, vector)


def as_direction(given: Given, model: nn.Module, layout: Layout, number: int) -> Direction:
    name = f"direction {number}"
    if isinstance(given, nn.Module | Mapping):
        state = given.state_dict() if isinstance(given, nn.Module) else given
        direction = _towards(state, model, layout, f"{name} (1 is the other checkpoint)")
    else:
        vector = given.vector if isinstance(given, Estimate) else given
        if not isinstance(vector, Tensor) or vector.shape != (layout.size,) or vector.is_complex():
            got = f"shape {tuple(vector.shape)}" if isinstance(vector, Tensor) else type(vector)
            raise ValueError(
                f"{name} must be a real tensor of shape ({layout.size},), flat over the trainable "
                f"parameters, or another model or its state_dict; got {got}"
            )
        direction = Direction(name, layout.cast(vector.detach(), copy=True))
    if not all(t.isfinite().all() for t in (direction.vector, *direction.others.values())):
        raise ValueError(f"{name} is not finite")
    if not (direction.others or direction.vector.any()):
        raise ValueError(
            f"{name} is zero. A state_dict shares its model's tensors, so copy it with "
            "copy.deepcopy if it is to stay as it was."
        )
    return direction


def _towards(state: Mapping[str, Any], model: nn.Module, layout: Layout, name: str) -> Direction:
    changes: dict[Tensor, Tensor] = {}
    own = model.state_dict(keep_vars=True)
    if missing := [key for key in own if key not in state]:
        raise ValueError(
            f"the other checkpoint lacks {missing[0]!r}. It must be a state_dict of the same "
            f"model, and its keys begin with {list(state)[:3]}."
        )
    for key, tensor in own.items():
        if isinstance(tensor, Tensor) and tensor.is_floating_point():
            if state[key].shape != tensor.shape:
                shapes = f"{tuple(state[key].shape)}, and the model's {tuple(tensor.shape)}"
                raise ValueError(f"the other checkpoint's {key!r} has shape {shapes}")
            here, there = (
                moved(t.detach(), tensor.device, layout.dtype) for t in (tensor, state[key])
            )
            changes[tensor] = torch.where(here == there, 0, there - here)  # masks hold infinities
    vector = layout.flatten([changes.pop(p) for p in layout.parameters])
    return Direction(name, vector, {t: change for t, change in changes.items() if change.any()})
