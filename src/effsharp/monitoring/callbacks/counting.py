"""The number of examples in a trainer's batch, whose layout only the user's step knows."""

from collections.abc import Mapping
from typing import Any

from effsharp.curvature.products.batches import with_rows


class ExampleCounter:
    """Finds where the probe's batches show one of the likely `sizes`, and reads it there."""

    def __init__(self, batches: list[Any], sizes: set[int]) -> None:
        places = (place for b in batches for place, size in _extents(b).items() if size in sizes)
        self._place = next(places, None)

    def __call__(self, batch: Any) -> int:
        extents = _extents(batch)
        return extents.get(self._place) or next(iter(extents.values()))


def _extents(batch: Any) -> dict[Any, int]:
    """The likeliest first: tensors' rows, the lengths of lists, and columns if time comes first."""
    parts = batch.values() if isinstance(batch, Mapping) else batch
    parts = list(parts) if isinstance(batch, Mapping | list | tuple) else [batch]
    firsts = {i: tensors[0] for i, part in enumerate(parts) if (tensors := with_rows(part))}
    return {
        **{("rows", i): len(t) for i, t in firsts.items()},
        **{("items", i): len(p) for i, p in enumerate(parts) if isinstance(p, list | tuple)},
        **{("columns", i): t.shape[1] for i, t in firsts.items() if t.ndim > 1},
    }
