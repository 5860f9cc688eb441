"""Batches from a training loader, which is left as it was."""

import copy
import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import torch
from torch.utils.data import DataLoader, IterableDataset

from effsharp.curvature.products.borrowing.holdings import generators_rewound, held_by
from effsharp.curvature.products.frozen import with_own_workers
from effsharp.curvature.ranks import Ranks

# The probe's batches are chosen among this many.
_CANDIDATES = 10_000
_REMEDY = "Pass probe_data=, a few batches as the loader gives them."


def probe_batches(
    loader: Any, count: int, as_one: bool, ranks: Ranks
) -> list[tuple[Any, int | None]]:
    """`count` of this rank's batches of the first epoch, the same ones after a resume.

    Each comes with its number of examples, unless the data set gives whole batches. `as_one`
    collates them together. If the loader has workers, only workers touch the data set. Use with
    the global generators seeded.
    """
    if not isinstance(loader, DataLoader):
        raise TypeError(f"a probe can be taken only from one DataLoader. {_REMEDY}")
    is_collated = loader.batch_sampler is not None
    with _borrowed(loader):
        if isinstance(loader.dataset, IterableDataset):
            size = batch_size_of(loader)
            size = size * count if size and as_one else size
            return _from_stream(loader, 1 if as_one else count, size, ranks)
        candidates = _keys(loader, _CANDIDATES)
        order = torch.randperm(len(candidates), device="cpu")
        keys = [candidates[i] for i in sorted(order[:count].tolist())]
        if as_one and keys:
            keys = [list(itertools.chain(*keys))] if is_collated else keys[:1]
        pairs = zip(loaded(loader, keys), keys, strict=True)
        return [(batch, len(key) if is_collated else None) for batch, key in pairs]


def batch_size_of(loader: Any) -> int | None:
    batcher = getattr(loader, "batch_sampler", None)
    # accelerate wraps the batch sampler.
    return getattr(getattr(batcher, "batch_sampler", batcher), "batch_size", None)


def is_indexed(loader: DataLoader[Any]) -> bool:
    """Whether its batches are what its collator makes of the examples that its sampler names."""
    is_plain = type(loader).__iter__.__module__.startswith(("torch.", "accelerate."))
    return is_plain and not isinstance(loader.dataset, IterableDataset)


def epoch_of(loader: DataLoader[Any], at_least: int) -> list[Any]:
    """The keys of the first epoch's batches, or of its first `at_least` if it is long."""
    with _borrowed(loader):
        return _keys(loader, max(at_least, _CANDIDATES))


def loaded(loader: DataLoader[Any], keys: list[Any]) -> DataLoader[Any]:
    """The batches of `keys`, from workers of their own."""
    return DataLoader(loader.dataset, **_order(loader, keys), **_workers(loader))


def _workers(loader: DataLoader[Any]) -> dict[str, Any]:
    names = "num_workers", "collate_fn", "worker_init_fn", "multiprocessing_context"
    return {name: getattr(loader, name) for name in names}


def streamed(data: Iterable[Any]) -> Iterator[Any]:
    """A loader's batches, without its persistent workers or the iterator that it has kept."""
    if isinstance(data, DataLoader):
        data = copy.copy(with_own_workers(data))
        if isinstance(data.dataset, IterableDataset):
            with suppress(TypeError):  # it holds an open file or a generator, and cannot rewind
                vars(data).update(dataset=copy.deepcopy(data.dataset))
    yield from data


def _keys(loader: DataLoader[Any], count: int) -> list[Any]:
    """The sampler knows which examples train, how often, and which are this rank's."""
    sampler = loader.sampler if loader.batch_sampler is None else loader.batch_sampler
    return list(itertools.islice(sampler, count))


def _order(loader: DataLoader[Any], keys: list[Any]) -> dict[str, Any]:
    if loader.batch_sampler is None:
        return {"sampler": keys, "batch_size": None}
    return {"batch_sampler": keys}


def _from_stream(
    loader: DataLoader[Any], count: int, size: int | None, ranks: Ranks
) -> list[tuple[Any, int | None]]:
    try:
        stream = copy.deepcopy(loader.dataset)
    except Exception as error:
        raise TypeError(
            f"the training data is a stream that cannot be copied ({error}). {_REMEDY}"
        ) from error
    collate = partial(_counted, loader.collate_fn, size is not None)
    options: dict[str, Any] = _workers(loader) | {"collate_fn": collate}
    groups = DataLoader(stream, size, **options)
    # The ranks' streams may be the same one.
    return list(itertools.islice(groups, ranks.rank, count * ranks.size, ranks.size))


def _counted(collate: Callable[[Any], Any], is_list: bool, items: Any) -> tuple[Any, int | None]:
    return collate(items), len(items) if is_list else None


@contextmanager
def _borrowed(loader: DataLoader[Any]) -> Iterator[None]:
    """Its samplers start the first epoch, and what they and the collator change is undone."""
    parts = [loader.sampler, loader.batch_sampler, loader.collate_fn]
    with generators_rewound([*parts, loader.dataset]), ExitStack() as stack:
        for each in held_by(parts):
            if type(attributes := getattr(each, "__dict__", None)) is dict:
                stack.callback(attributes.update, dict(attributes))
        for each in held_by(parts[:2]):
            if isinstance(each, torch.Generator):
                each.manual_seed(0)
            elif hasattr(type(each), "set_epoch") and not hasattr(type(each), "__getitem__"):
                each.set_epoch(0)
        yield
