"""How much a measurement depends on the examples that it was taken on."""

import math
import statistics
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

from effsharp.curvature.products.batches import Batch
from effsharp.curvature.products.objective import Objective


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

    def __iter__(self) -> Iterator[Batch]:
        seen, objective = self.objective.first_example, self.objective
        for batch, size in zip(objective.batches(), objective.sizes, strict=True):
            if not batch.has_rows_for(size):
                raise ValueError(
                    "spread leaves out examples by their rows, but the inputs have none for each"
                )
            keep = torch.arange(seen, seen + size, device="cpu") % self.groups != self.group
            seen += size
            yield batch.select(keep.nonzero().ravel())
