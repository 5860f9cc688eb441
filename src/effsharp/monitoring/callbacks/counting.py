"""The number of examples in a trainer's batch, whose layout only the user's step knows."""

from collections.abc import Mapping
from typing import Any

from effsharp.curvature.products.batches import Batch, with_rows
from effsharp.curvature.products.counting import count_examples


def count_in(batch: Any, usual: int | None) -> int:
    """0 if it is open. `usual` is the training loader's batch size."""
    parts = batch.values() if isinstance(batch, Mapping) else batch
    parts = list(parts) if isinstance(batch, Mapping | list | tuple) else [batch]
    if any(isinstance(part, list | tuple) and len(part) == usual for part in parts):
        return usual or 0
    if not (tensors := with_rows(batch)):
        return 0
    is_pair = isinstance(batch, list | tuple) and len(batch) == 2
    count = count_examples(Batch(*batch) if is_pair else Batch(batch, None), None, not is_pair)
    may_be_time_first = count != usual and all(t.shape[1:2] == (usual,) for t in tensors)
    return 0 if may_be_time_first else count or 0
