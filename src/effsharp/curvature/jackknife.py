"""How much a measurement depends on the examples that it was taken on."""

import math
import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from effsharp.curvature.products.batches import Batch
from effsharp.curvature.products.objective import Objective
from effsharp.curvature.products.trees import map_tensors


def jackknife_error(
    objective: Objective, groups: int, measure: Callable[[Iterable[Any]], float]
) -> float:
    """√((k − 1)/k · Σ(sⱼ − s̄)²), where sⱼ is measured without every k-th example from j on."""
    if not isinstance(groups, int) or not 2 <= groups <= objective.samples:
        raise ValueError(
            f"spread must be a number of groups from 2 to {objective.samples}, got {groups!r}"
        )
    objective.require_count("the spread")
    values = [measure(_Without(objective, group, groups)) for group in range(groups)]
    return math.sqrt((groups - 1) * statistics.pvariance(values))


@dataclass(frozen=True)
class _Without:
    objective: Objective
    group: int
    groups: int

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        seen, objective = 0, self.objective
        for batch, size in zip(objective.batches(), objective.sizes, strict=True):
            if batch.rows != size or any(
                isinstance(x, PackedSequence) for x in _parts(batch.inputs)
            ):
                raise ValueError(
                    "spread leaves out examples by their rows, but the inputs have none for each"
                )
            keep = torch.arange(seen, seen + size) % self.groups != self.group
            seen += size
            yield _select(batch, keep)


def _parts(inputs: Any) -> list[Any]:
    is_sequence = isinstance(inputs, tuple | list)
    return [
        inputs,
        *(inputs.values() if isinstance(inputs, Mapping) else inputs if is_sequence else ()),
    ]


def _select(batch: Batch, keep: Tensor) -> tuple[Any, Any]:
    def select(tensor: Tensor) -> Tensor:
        if tensor.ndim == 0 or len(tensor) % len(keep):
            return tensor
        # Targets may be flattened over a sequence, with several rows for each example.
        return tensor[keep.repeat_interleave(len(tensor) // len(keep))]

    return map_tensors(select, batch.inputs), map_tensors(select, batch.target)
