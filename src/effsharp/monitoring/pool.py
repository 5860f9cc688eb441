"""Drawing new batches from the examples of given ones."""

from collections import defaultdict
from dataclasses import replace

import torch

from effsharp.curvature.products.batches import Batch
from effsharp.curvature.products.trees import tensors_in
from effsharp.curvature.ranks import ALONE, Ranks


class Pool:
    """Its units are examples or, where those have no rows to be picked by, whole batches.

    They are numbered through all `ranks`, each of which holds `counts` of them.
    """

    def __init__(
        self, batches: list[Batch], sizes: list[int], ranks: Ranks = ALONE, may_cut: bool = True
    ) -> None:
        self.is_by_example = may_cut and all(ranks.each(all(map(Batch.may_be_cut, batches, sizes))))
        self._stacks = _stacked(batches) if self.is_by_example else batches
        counts = [stack.rows if self.is_by_example else 1 for stack in self._stacks]
        self.counts = list(map(int, ranks.each(sum(counts))))
        self._starts = torch.tensor([sum(self.counts[: ranks.rank]), *counts], device="cpu").cumsum(
            0
        )
        self.units = sum(self.counts)
        self.unit_size = ranks.sum(sum(sizes)) / self.units

    def take(self, units: torch.Tensor) -> list[Batch]:
        """Those that this rank holds, in as few batches as the shapes allow."""
        units = units[(self._starts[0] <= units) & (units < self._starts[-1])]
        owners = torch.bucketize(units, self._starts, right=True) - 1
        return [
            self._stacks[i].select(units[owners == i] - self._starts[i])
            if self.is_by_example
            else self._stacks[i]
            for i in owners.unique().tolist()
        ]

    def trials(self, count: int, may_be_alone: bool) -> list[Batch]:
        """Of the kinds that drawing `count` examples makes, for seeing if a model takes them."""
        is_spread = len(self._stacks) > 1 or len(self.counts) > 1
        sizes = (count, 1) if is_spread and may_be_alone else (count,)
        trials: list[torch.Tensor] = []
        for stack in self._stacks[:1]:
            # Labels that name rows of their batch cannot be in range at both ends.
            order = torch.arange(stack.rows, device="cpu")
            trials += (order[:size].flip(0) for size in sizes)
            trials.append(order[-count:])
        return [self._stacks[0].select(rows) for rows in trials]


def _stacked(batches: list[Batch]) -> list[Batch]:
    """Joins those whose tensors have the same shapes beyond the examples."""
    alike = defaultdict(list)
    for batch in batches:
        tensors = _distinct_tensors(batch)
        has_scalar = any(not t.ndim for t in tensors)
        shapes = (
            id(batch)
            if has_scalar
            else tuple((len(t) // batch.rows, *t.shape[1:]) for t in tensors)
        )
        alike[shapes].append(batch)
    return list(map(_joined, alike.values()))


def _joined(batches: list[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    columns = zip(*map(_distinct_tensors, batches), strict=True)
    joined = {column[0]: torch.cat(column) for column in columns}
    examples = batches[0].examples and sum(batch.rows for batch in batches)
    return replace(batches[0].map(joined.__getitem__), examples=examples)


def _distinct_tensors(batch: Batch) -> list[torch.Tensor]:
    return list(dict.fromkeys(tensors_in([batch.inputs, batch.target])))
