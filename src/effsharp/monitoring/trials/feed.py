"""The batches that trials train on, and those that judge them."""

import itertools
import math
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import BatchSampler, DataLoader

from effsharp.curvature.products.batches import Batch, Data, as_batches, with_rows
from effsharp.curvature.products.borrowing.holdings import generators_rewound
from effsharp.curvature.products.counting import count_examples
from effsharp.curvature.products.forward import Examples
from effsharp.curvature.solvers.lanczos import private_generator
from effsharp.monitoring.loaders import batch_size_of, epoch_of, is_indexed, loaded, streamed
from effsharp.monitoring.pool import Pool

Reader = Callable[[Any], Batch]
_HELD_SHARE, _HELD_EXAMPLES, _LEAST_HELD_BATCHES = 0.2, 4096, 4


@dataclass(frozen=True)
class Supply:
    """An epoch's `units`, which may repeat. `count` of them make a batch of `size` examples.

    A unit is an example, or a batch that is not to be cut. `load` gives the batch of each draw of
    units, in parts if its examples differ in shape.
    """

    units: Tensor
    count: int
    size: float
    load: Callable[[list[Tensor]], Generator[list[Batch], None, None]]

    def batches(self, number: int, seed: int) -> Generator[list[Batch], None, None]:
        """From one shuffle after another."""
        generator, count = private_generator(seed), min(self.count, total := len(self.units))
        orders = (
            self.units[torch.randperm(total, generator=generator, device="cpu")]
            for _ in itertools.count()
        )
        used = min(total - total % count, number * count)
        draws = (draw for order in orders for draw in order[:used].split(count))
        return self.load(list(itertools.islice(draws, number)))

    def sample(self, number: int, seed: int) -> list[Batch]:
        """At most that many batches, and at most one epoch."""
        number = min(self._affordable(number), max(len(self.units) // self.count, 1))
        return [part for batch in self.batches(number, seed) for part in batch]

    def split(self, number: int, seed: int) -> tuple["Supply", "Supply"]:
        """The units that train, and the others: `number` batches, or else a fifth."""
        distinct, places = self.units.unique(return_inverse=True)
        if len(distinct) < 2:
            raise ValueError(
                "nothing can be held out, as the data is one example or one batch that cannot be "
                "cut. Pass validation=."
            )
        share = int(_HELD_SHARE * len(self.units))
        wanted = min(self._affordable(number), share // self.count) * self.count or share
        turns = torch.randperm(len(distinct), generator=private_generator(seed), device="cpu")[
            places
        ]
        last = min(int(turns.kthvalue(max(wanted, 1)).values), len(distinct) - 2)
        return self._of(self.units[turns > last]), self._of(self.units[turns <= last])

    def _affordable(self, number: int) -> int:
        return min(number, max(int(_HELD_EXAMPLES / self.size), _LEAST_HELD_BATCHES))

    def _of(self, units: Tensor) -> "Supply":
        return Supply(units, self.count, self.size, self.load)


def supply_of(
    data: Data,
    batch_size: int | None,
    needed: int,
    read: Reader = Batch.of,
    examples: Examples = None,
) -> Supply:
    """Without `batch_size`, the data's own batches. A stream is read as far as `needed` batches."""
    if isinstance(data, DataLoader) and is_indexed(data):
        if batch_size in (None, batch_size_of(data)):
            return _by_index(data, needed, read)
        own = _by_index(data, needed * (batch_size or 1), read)
        stream: Iterable[Any] = itertools.chain.from_iterable(
            own.load(list(own.units[torch.randperm(len(own.units), device="cpu")].split(own.count)))
        )
    else:
        stream = data if isinstance(data, Iterator) else as_batches(data)
        stream = stream if isinstance(stream, Sequence) else streamed(stream)
    batches, sizes, total = [], [], 0
    with generators_rewound(None if isinstance(data, Sequence) else data):
        for item in stream:
            if (batch := item if isinstance(item, Batch) else read(item)).is_empty:
                continue
            batches.append(batch)
            sizes.append(size_of(batch, examples))
            total += sizes[-1]
            if not isinstance(stream, Sequence) and total >= needed * (batch_size or sizes[0]):
                break
    if not batches:
        raise ValueError("the data is empty, or its items are not batches of tensors")
    # A stream's batches are kept whole, as they may be padded or packed together.
    is_cut = batch_size is not None and (len(batches) == 1 or batch_size != sizes[0])
    pool = Pool(batches, sizes, may_cut=is_cut or len(batches) == 1)
    if pool.units == 1 and (batch_size or math.inf) < min(sizes[0], batches[0].rows):
        rows = sorted({len(t) for t in with_rows([batches[0].inputs, batches[0].target])})
        raise ValueError(
            f"the data's tensors have {' and '.join(map(str, rows))} rows, so batches of "
            f"{batch_size} cannot be drawn. Give a list of batches, or a loader."
        )
    count = max(round((batch_size or sizes[0]) / pool.unit_size), 1)

    def load(draws: list[Tensor]) -> Generator[list[Batch], None, None]:
        yield from map(pool.take, draws)

    return Supply(torch.arange(pool.units, device="cpu"), count, count * pool.unit_size, load)


def size_of(batch: Batch, examples: Examples) -> int:
    if examples is not None:
        return examples(batch.inputs, batch.target)
    return count_examples(batch, None, is_unpacked=True) or batch.rows


def _by_index(loader: DataLoader[Any], needed: int, read: Reader) -> Supply:
    """The examples stay with the data set, and are loaded and augmented anew for each trial."""
    if not (keys := epoch_of(loader, needed)):
        raise ValueError("the data is empty")
    batcher, size = loader.batch_sampler, batch_size_of(loader) or 1
    # Other samplers may put particular examples together.
    is_plain = type(batcher) is BatchSampler and _is_torchs(batcher.sampler)
    is_plain = is_plain and hasattr(keys[0][0], "__index__")

    def load(draws: list[Tensor]) -> Generator[list[Batch], None, None]:
        chosen = [draw.tolist() if is_plain else keys[int(draw)] for draw in draws]
        with generators_rewound([loader.dataset, loader.collate_fn]):
            yield from ([read(item)] for item in loaded(loader, chosen))

    if is_plain:
        return Supply(
            torch.tensor([int(i) for key in keys for i in key], device="cpu"), size, size, load
        )
    return Supply(torch.arange(len(keys), device="cpu"), 1, size, load)


def _is_torchs(sampler: Any) -> bool:
    return type(sampler).__module__.startswith("torch.")
