"""What the user's objects hold that using them would change: generators, and containers."""

import random
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from types import ModuleType
from typing import Any

import numpy as np
import torch

# From a loader through a subset, its data set and a list of transforms to a generator.
_DEPTH = 6
# A longer list is data.
_MAX_PARTS = 32
_CONTAINERS = (list, dict, defaultdict, deque)
_GENERATORS = (torch.Generator, random.Random, np.random.RandomState, np.random.BitGenerator)


def held_by(owner: Any) -> list[Any]:
    """`owner`, and the objects that its attributes lead to."""
    found, level = {}, [owner]
    for _ in range(_DEPTH + 1):
        new = {id(each): each for each in level if id(each) not in found}
        found.update(new)
        level = [part for each in new.values() for part in _parts(each)]
    return list(found.values())


def generators_among(values: Iterable[Any]) -> list[Any]:
    kinds = torch.Generator, np.random.RandomState, random.Random
    found = (each.bit_generator if type(each) is np.random.Generator else each for each in values)
    return [g for g in found if type(g) in kinds or isinstance(g, np.random.BitGenerator)]


def generators_rewound(owner: Any) -> AbstractContextManager[None]:
    """Afterwards the generators that `owner` holds are as they were."""
    return rewound(generators_among(held_by(owner)))


@contextmanager
def rewound(generators: Iterable[Any]) -> Iterator[None]:
    with ExitStack() as stack:
        for each in generators:
            if isinstance(each, np.random.BitGenerator):
                stack.callback(setattr, each, "state", each.state)
            elif isinstance(each, random.Random):
                stack.callback(each.setstate, each.getstate())
            else:
                stack.callback(each.set_state, each.get_state())
        yield


def reseed(generator: Any, seed: int) -> None:
    if isinstance(generator, torch.Generator):
        generator.manual_seed(seed)
    elif isinstance(generator, np.random.BitGenerator):
        generator.state = type(generator)(seed % 2**32).state
    else:
        generator.seed(seed % 2**32)


def contents(values: Any, depth: int = 3) -> Iterator[tuple[Any, Any]]:
    """Each plain container among `values` or inside them, with a copy of it."""
    for value in values:
        if type(value) in _CONTAINERS:
            yield value, value.copy()
            if depth > 1 and len(value) <= _MAX_PARTS:
                yield from contents(value.values() if isinstance(value, dict) else value, depth - 1)


def _parts(owner: Any) -> list[Any]:
    if isinstance(owner, np.random.Generator):
        return [owner.bit_generator]
    if isinstance(owner, list | tuple):
        return list(owner) if len(owner) <= _MAX_PARTS else []
    if isinstance(owner, (type, ModuleType, torch.Tensor, *_GENERATORS)):
        return []
    return list(getattr(owner, "__dict__", {}).values())
