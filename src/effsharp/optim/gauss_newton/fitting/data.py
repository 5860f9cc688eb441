"""The data that `fit` takes: a pair of tensors, or a loader."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader

from effsharp.curvature.products.batches import Batch

Check = Callable[..., Batch]


@dataclass(frozen=True)
class _Checked:
    batches: Iterable[Any]
    check: Check

    def __iter__(self) -> Iterator[Batch]:
        for batch in self.batches:
            yield self.check(*batch) if isinstance(batch, list | tuple) else self.check(batch)


def training_batches(x: Any, y: Any, check: Check) -> Iterable[Batch]:
    is_loader = y is None and isinstance(x, DataLoader | list | Iterator)
    return _repeatable(x if is_loader else [(x, y)], check)


def held_out_batches(data: Any, check: Check) -> Iterable[Batch]:
    is_listed_pair = isinstance(data, list) and len(data) == 2 and all(map(torch.is_tensor, data))
    return _repeatable(
        [data] if is_listed_pair or isinstance(data, Tensor | tuple) else data, check
    )


def _repeatable(batches: Iterable[Any], check: Check) -> Iterable[Batch]:
    return _Checked(list(batches) if isinstance(batches, Iterator) else batches, check)
