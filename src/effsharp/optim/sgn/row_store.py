"""A float64 matrix that grows by rows, within a memory limit."""

from dataclasses import dataclass

import torch
from torch import Tensor

from effsharp.curvature.memory import require_memory

_REMEDY = 'form="sketch" approximates the metric in 2 · sketch_size rows.'


def allocate(rows: int, size: int, device: torch.device, limit: float) -> Tensor:
    """An empty matrix, or a `MemoryError` if it is beyond `limit` bytes or the free memory."""
    what, needed = f"a metric of {rows:,} rows of {size:,} weights", 8 * rows * size
    if needed > limit:
        raise MemoryError(
            f"{what} would take {needed / 1e9:.3g} GB, and memory_limit is {limit / 1e9:.3g} GB. "
            f"Raise the limit, or keep fewer rows: {_REMEDY}"
        )
    require_memory(needed, device, what, _REMEDY)
    return torch.empty(rows, size, dtype=torch.float64, device=device)


@dataclass(frozen=True)
class RowStore:
    """The first `count` rows of `storage`. Appending leaves them, and so this object, as it is."""

    storage: Tensor
    count: int = 0

    @property
    def rows(self) -> Tensor:
        return self.storage[: self.count]

    def appended(self, block: Tensor, limit: float, most: int | None = None) -> "RowStore":
        """Storage that is full doubles, but not beyond `most` rows or `limit` bytes."""
        storage, count, size = self.storage, self.count + len(block), block.shape[1]
        if count > len(storage):
            wanted = min(2 * count, most or 2 * count, int(limit // (8 * size)))
            storage = allocate(max(count, wanted), size, block.device, limit)
            storage[: self.count] = self.rows
        storage[self.count : count] = block
        return RowStore(storage, count)
