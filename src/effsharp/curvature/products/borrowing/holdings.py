"""What the user's objects hold that using them would change: generators, and containers."""

import io
import operator
import random
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Container, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from types import MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.optim.lr_scheduler import LRScheduler
from torch.utils.data import IterableDataset, Sampler

# Containers, each with a copy of it.
State = list[tuple[Any, Any]]

# From a loader through a subset, its data set and a list of transforms to a generator.
_DEPTH = 6
# A longer list, or a larger dict or array, is data.
_MAX_PARTS, _MAX_ATTRIBUTES, _MAX_BYTES = 32, 512, 2**24
_CONTAINERS = {list, dict, set, deque, defaultdict, OrderedDict, Counter}
_GENERATORS = (torch.Generator, random.Random, np.random.RandomState, np.random.BitGenerator)
_TORCHS_OWN = frozenset(vars(nn.Module()))
# Their objects are no part of a model's state, and some are at work in other threads.
_FRAMEWORKS = {"torch", "numpy", "pandas", "effsharp", "accelerate", "transformers", "datasets"}
_FRAMEWORKS |= {"lightning", "tqdm", "rich", "wandb", "tensorboard", "mlflow"}
_FRAMEWORKS |= sys.stdlib_module_names - {"__main__"}


def held_by(owner: Any) -> list[Any]:
    """`owner`, and the objects that its attributes lead to."""
    found, level = {}, [owner]
    for _ in range(_DEPTH + 1):
        new = {id(each): each for each in level if id(each) not in found}
        found.update(new)
        level = [part for each in new.values() for part in _parts(each)]
    return list(found.values())


class Holdings:
    """What the `roots` lead to, through modules, containers and the user's own objects."""

    def __init__(self, roots: Iterable[Any]) -> None:
        self.modules: list[nn.Module] = []
        self.containers: list[Any] = []
        self.others: list[Any] = []
        self._iterators: list[tuple[dict[Any, Any], Any]] = []
        self._seen: set[int] = set()
        level = list(roots)
        for _ in range(_DEPTH):
            level = [part for each in level for part in self._visit(each)]

    def bar_iterators(self, stack: ExitStack) -> None:
        """Until `stack` closes, as what is drawn from one cannot be put back."""
        for holder, name in self._iterators:
            if isinstance(iterator := holder.get(name), Iterator):
                stack.callback(holder.__setitem__, name, iterator)
                holder[name] = _Barred(name)

    def _values(self, holder: dict[Any, Any], skipped: Container[str] = ()) -> list[Any]:
        items = [item for item in holder.items() if item[0] not in skipped]
        for name, value in items:
            if hasattr(type(value), "__next__") and _is_stream(value):
                self._iterators.append((holder, name))
        return [value for _, value in items]

    def _visit(self, value: Any) -> Iterable[Any]:
        if isinstance(value, int | float | str | torch.Tensor | None) or id(value) in self._seen:
            return ()
        if isinstance(value, nn.Module):
            new = [module for module in value.modules() if id(module) not in self._seen]
            self._seen.update(map(id, new))
            self.modules += new
            return [v for m in new for v in self._values(vars(m), _TORCHS_OWN)]
        self._seen.add(id(value))
        if type(value) in _CONTAINERS:
            self.containers.append(value)
        elif isinstance(value, np.ndarray):
            is_numeric = value.flags.writeable and not value.dtype.hasobject
            self.containers += [value] * (is_numeric and value.nbytes <= _MAX_BYTES)
        elif _is_users(type(value)) and type(attributes := getattr(value, "__dict__", 0)) is dict:
            return self._visit(attributes)
        elif _is_users(type(value)) and (slots := _Slots(value)).names:
            self.containers.append(slots)
            return slots.copy().values()
        else:
            self.others.append(value)
        if isinstance(value, dict):
            return self._values(value) if len(value) <= _MAX_ATTRIBUTES else ()
        return value if type(value) in (list, tuple, deque) and len(value) <= _MAX_PARTS else ()


class _Barred:
    def __init__(self, name: Any) -> None:
        self._name = name

    def __iter__(self) -> "_Barred":
        return self

    def __next__(self) -> Any:
        raise ValueError(
            f"the model or its step draws from the iterator {self._name!r}, and training would "
            "miss what a measurement took. Put what it draws into the batch, or give a loss_fn "
            "that does not draw."
        )


class _Slots:
    """The attributes of an object that has no `__dict__`."""

    def __init__(self, owner: Any) -> None:
        members = (item for kind in type(owner).__mro__ for item in vars(kind).items())
        is_python = hasattr(type(owner), "__slots__")
        self.names = [n for n, m in members if is_python and isinstance(m, MemberDescriptorType)]
        self._owner = owner

    def copy(self) -> dict[str, Any]:
        return {n: getattr(self._owner, n) for n in self.names if hasattr(self._owner, n)}

    def __setitem__(self, name: str, value: Any) -> None:
        object.__setattr__(self._owner, name, value)


def _is_stream(iterator: Any) -> bool:
    """Not a file, nor an object of the user's whose attributes can be put back."""
    is_file = isinstance(iterator, io.IOBase)
    return not (is_file or (_is_users(type(iterator)) and hasattr(iterator, "__dict__")))


def generators_among(values: Iterable[Any]) -> list[Any]:
    found = (each.bit_generator if type(each) is np.random.Generator else each for each in values)
    return [g for g in found if isinstance(g, _GENERATORS) and type(g) is not random.SystemRandom]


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


def contents(values: Iterable[Any]) -> State:
    """Each container among `values`, with a copy of it."""
    return [
        (v, v.copy())
        for v in values
        if type(v) in _CONTAINERS or isinstance(v, np.ndarray | _Slots)
    ]


def state_of(roots: Iterable[Any]) -> State:
    return contents(Holdings(roots).containers)


def restore(state: State) -> None:
    for holder, content in state:
        if isinstance(holder, np.ndarray):
            if holder.tobytes() != content.tobytes():
                holder[...] = content
        elif not isinstance(holder, dict | set | list | deque):  # slots, or TorchScript's buffers
            for name, value in content.items():
                holder[name] = value
        elif not _is_same(holder, content):
            holder.clear()
            (holder.extend if isinstance(holder, list | deque) else holder.update)(content)


def _is_same(holder: Any, content: Any) -> bool:
    if isinstance(holder, dict):
        pairs = map(operator.is_, holder.values(), content.values())
        return holder.keys() == content.keys() and all(pairs)
    return len(holder) == len(content) and all(map(operator.is_, holder, content))


def _is_users(kind: type) -> bool:
    is_foreign = str(kind.__module__).partition(".")[0] in _FRAMEWORKS
    is_plain = kind is SimpleNamespace or issubclass(kind, Sampler | LRScheduler)
    return is_plain or not (is_foreign or issubclass(kind, IterableDataset))


def _parts(owner: Any) -> list[Any]:
    if isinstance(owner, np.random.Generator):
        return [owner.bit_generator]
    if isinstance(owner, list | tuple):
        return list(owner) if len(owner) <= _MAX_PARTS else []
    if isinstance(owner, (type, ModuleType, torch.Tensor, *_GENERATORS)):
        return []
    return list(getattr(owner, "__dict__", {}).values())
