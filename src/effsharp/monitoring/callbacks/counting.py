"""The number of examples in a trainer's batch, whose layout only the user's step knows."""

from collections.abc import Mapping
from typing import Any

from effsharp.curvature.products.batches import with_rows


class ExampleCounter:
    """Finds where a full batch shows the loader's batch size, and reads it there from then on."""

    def __init__(self, loader: Any) -> None:
        batcher = getattr(loader, "batch_sampler", None)
        # accelerate wraps the batch sampler.
        self._size = getattr(getattr(batcher, "batch_sampler", batcher), "batch_size", None)
        self._place: Any = None

    def learn(self, batch: Any) -> None:
        if self._place is None:
            places = (place for place, size in _extents(batch).items() if size == self._size)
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
