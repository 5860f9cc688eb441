"""Holding examples out so that identical ones stay together."""

import hashlib
from collections import Counter

import numpy as np

from effsharp.experiments.own.arrays import Arrays


class Groups:
    """Of the examples whose inputs and targets are identical.

    A fixed number of groups of each size is held out, so every seed trains on as many examples.
    """

    def __init__(self, arrays: Arrays, fraction: float) -> None:
        numbers: dict[bytes, int] = {}
        # Adding 0 makes −0.0 and 0.0 the same bytes.
        rows = (
            (x + 0).tobytes() + (y + 0).tobytes() for x, y in zip(arrays.x, arrays.y, strict=True)
        )
        keys = (hashlib.blake2b(row, digest_size=16).digest() for row in rows)
        self._group = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
        self._sizes = np.bincount(self._group)
        self.repeats = len(self._group) - len(numbers)
        self.held_out, self._quota, seen = 0, {}, 0
        for size, count in sorted(Counter(self._sizes.tolist()).items(), reverse=True):
            seen += size * count
            wanted = round((round(fraction * seen) - self.held_out) / size)
            self._quota[size] = min(max(wanted, 0), count)
            self.held_out += size * self._quota[size]

    def split(self, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows to train on and to hold out. Those are the groups that come last in `order`."""
        groups, quota = self._group[order], dict(self._quota)
        is_held = np.zeros(len(self._sizes), bool)
        for group in dict.fromkeys(groups[::-1].tolist()):
            if quota[size := self._sizes[group]]:
                quota[size] -= 1
                is_held[group] = True
        return order[~is_held[groups]], order[is_held[groups]]
