"""Data that is the same in every pass, and on the model's device if it is small."""

import copy
import itertools
from collections import defaultdict
from collections.abc import Generator, Iterable
from contextlib import closing
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader

from effsharp.curvature.devices import device_for, moved
from effsharp.curvature.products.batches import Batch
from effsharp.curvature.products.borrowing.holdings import generators_rewound
from effsharp.curvature.products.borrowing.isolation import Isolation
from effsharp.curvature.products.trees import is_plain, tensors_in

# Keeps dropout masks apart from what a script that is seeded with the same number has drawn.
_SEED_OFFSET = 0x5EED_0000
_SEED_STRIDE = 1_000_003
_RANK_STRIDE = 1009
_MAX_BYTES = 2**28


def frozen_batches(
    data: Iterable[Any], isolation: Isolation, seed: int, rank: int = 0
) -> Generator[Batch, None, None]:
    """With shuffling, augmentation and the model's own draws a function of `seed`."""
    seeds = itertools.count(_SEED_OFFSET + _SEED_STRIDE * (seed + _RANK_STRIDE * rank))
    isolation.reseed(next(seeds))
    with generators_rewound(None if isinstance(data, list | tuple) else data):
        for item in with_own_workers(data):
            if not (batch := Batch.of(item)).is_empty:
                yield batch
            # The next batch must not depend on what the model drew for this one.
            isolation.reseed(next(seeds))


def with_own_workers(data: Any) -> Any:
    """A loader without its persistent workers, or the iterator that it has kept for training."""
    if isinstance(data, DataLoader) and data.persistent_workers:
        data = copy.copy(data)
        data.__dict__.update(persistent_workers=False, _iterator=None)
    return data


def resident(batches: Generator[Batch, None, None], device: torch.device) -> list[Batch] | None:
    """On `device`, by one copy for each dtype, as the host waits for each.

    None if they are too large, or if there is no need.
    """
    kept, size = [], 0
    with closing(batches):
        for batch in batches if device.type != "cpu" else ():
            kept.append(batch := batch.map(_own))
            size += sum(t.nbytes for t in tensors_in([batch.inputs, batch.target]) if is_plain(t))
            if size > _MAX_BYTES:
                return None
    kinds: dict[object, dict[Tensor, None]] = defaultdict(dict)
    for tensor in (t for batch in kept for t in batch.away_from(device) if is_plain(t)):
        kinds[tensor.dtype, tensor.device, tensor.requires_grad][tensor] = None
    sent: dict[Tensor, Tensor] = {}
    for tensors in kinds.values():
        whole = torch.cat([tensor.flatten() for tensor in tensors])
        is_held = device_for(whole.dtype, device) == device
        whole = moved(whole, device, whole.dtype if is_held else torch.float32)
        for tensor, part in zip(tensors, whole.split([t.numel() for t in tensors]), strict=True):
            sent[tensor] = part.view(tensor.shape)
    return [batch.map(lambda tensor: sent.get(tensor, tensor)) for batch in kept] or None


def _own(tensor: Tensor) -> Tensor:
    """A loader may write its next batch into the same memory."""
    return tensor.clone() if is_plain(tensor) and tensor.nbytes <= _MAX_BYTES else tensor
