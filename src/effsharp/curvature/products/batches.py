"""The forms in which data may be given, and how a model is called on a batch."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from effsharp.curvature.devices import device_for, moved
from effsharp.curvature.products.trees import copied, tensors_in
from effsharp.curvature.supervision import supervised

Data = tuple[Any, Any] | Mapping[str, Any] | Iterable[Any]
WRAPPERS = (nn.DataParallel, nn.parallel.DistributedDataParallel)


@dataclass(frozen=True)
class Batch:
    inputs: Any
    target: Any
    examples: int | None = None
    """Their number, if it is known without the shapes. 0 says that those are not to be trusted."""

    @classmethod
    def of(cls, item: Any) -> "Batch":
        """Read an `(x, y)` pair, or a dict whose target is its `labels` (or else the dict)."""
        if isinstance(item, Batch):
            return item
        if isinstance(item, Mapping):
            batch = cls(item, item.get("labels", item))
        elif isinstance(item, tuple | list) and len(item) == 2:
            batch = cls(*item)
        else:
            hint = (
                f" of {len(item)}: nest it, as in ((x, z), y)"
                if type(item) in (tuple, list)
                else ""
            )
            raise TypeError(
                f"a batch must be an (x, y) pair or a dict, got {type(item).__name__}{hint}"
            )
        if not with_rows([batch.inputs, batch.target]):
            raise TypeError("a batch must hold tensors whose first dimension is the example")
        return batch

    @property
    def rows(self) -> int:
        """Of its first tensor. Most inputs have one for each example."""
        return next(map(len, with_rows([self.inputs, self.target])), 0)

    @property
    def is_empty(self) -> bool:
        firsts = (t for part in (self.inputs, self.target) for t in with_rows(part)[:1])
        return not (self.examples or any(map(len, firsts)))

    def has_rows_for(self, examples: int) -> bool:
        """Whether its examples can be picked by their rows."""
        inputs = self.inputs
        parts: Iterable[Any] = inputs.values() if isinstance(inputs, Mapping) else ()
        parts = inputs if isinstance(inputs, tuple | list) else parts
        is_packed = any(isinstance(part, PackedSequence) for part in (inputs, *parts))
        return self.rows == examples and not is_packed and self.examples != 0

    def may_be_cut(self, examples: int) -> bool:
        """A tensor with other rows may belong to the examples, as a graph's edges do, or to all."""
        tensors = with_rows([self.inputs, self.target])
        return self.has_rows_for(examples) and all(len(t) % examples == 0 for t in tensors)

    def select(self, examples: Tensor) -> "Batch":
        """Those with these indices. Tensors that do not have rows for each are shared."""
        size = self.rows

        def pick(tensor: Tensor) -> Tensor:
            if tensor.ndim == 0 or len(tensor) % size:
                return tensor
            # Targets may be flattened over a sequence, with several rows for each example.
            return tensor.unflatten(0, (size, -1))[examples].flatten(0, 1)

        return replace(self.map(pick), examples=self.examples and len(examples))

    def map(self, function: Callable[[Tensor], Tensor]) -> "Batch":
        inputs, target = copied((self.inputs, self.target), function)
        return Batch(inputs, inputs if self.target is self.inputs else target, self.examples)

    def away_from(self, device: torch.device) -> list[Tensor]:
        """What must be sent there. Lengths that were left behind stay, as packing needs them."""
        if not (away := [t for t in tensors_in([self.inputs, self.target]) if t.device != device]):
            return away
        inputs = tensors_in(self.inputs)
        is_placed = device.type != "cpu" and any(t.device == device for t in inputs)
        lengths = (t for t in inputs if t.ndim <= 1 and not t.is_floating_point())
        left = {t for t in lengths if is_placed and t is not self.target}
        return [t for t in away if t not in left]

    def copy(self, device: torch.device, dtype: torch.dtype) -> "Batch":
        """One that the model may change, with floating-point tensors in at least `dtype`."""
        away = set(self.away_from(device))

        def convert(tensor: Tensor) -> Tensor:
            is_real = tensor.is_floating_point()
            wide = torch.promote_types(tensor.dtype, dtype) if is_real else tensor.dtype
            if is_real and device_for(wide, device) != device:  # it takes no float64
                wide = torch.float32
            return moved(tensor, device if tensor in away else tensor.device, wide, copy=True)

        return self.map(convert)

    def is_unpacked_by(self, model: nn.Module) -> bool:
        is_sequence = isinstance(self.inputs, tuple | list)
        is_packed = isinstance(self.inputs, PackedSequence)
        return is_sequence and not is_packed and _accepts(model, self.inputs, {})

    def forward(self, model: nn.Module) -> Any:
        """Call the model, unpacking a dict or tuple of inputs if its signature asks for that."""
        inputs = self.inputs
        if isinstance(inputs, Mapping):
            unlabelled = {key: value for key, value in inputs.items() if key != "labels"}
            for keywords in (inputs, unlabelled):
                if _accepts(model, (), keywords):
                    return supervised(partial(model, **keywords))
        return supervised(model, *(inputs if self.is_unpacked_by(model) else [inputs]))


def with_rows(tree: Any) -> list[Tensor]:
    return [tensor for tensor in tensors_in(tree) if tensor.ndim]


def as_batches(data: Data) -> Iterable[Any]:
    """`data` as something that can be iterated again and again, a batch at a time."""
    if is_one_batch(data):
        return [data]
    if isinstance(data, Iterator):
        return list(data)
    if isinstance(data, Tensor) or not isinstance(data, Iterable):
        raise TypeError(
            f"data must be an (x, y) pair or an iterable of batches, got {type(data).__name__}"
        )
    return data


def is_one_batch(data: Data) -> bool:
    return isinstance(data, Mapping) or _is_pair(data)


def may_be_one_pair(batches: Iterable[Any]) -> bool:
    """Whether what was read as two batches could also be two inputs and two targets."""
    if not isinstance(batches, tuple | list) or len(batches) != 2 or isinstance(batches[0], Batch):
        return False
    return len(set(map(len, with_rows(batches)))) == 1


def _is_pair(data: Data) -> bool:
    """Two batches are built alike. Inputs and targets seldom are."""
    if not isinstance(data, tuple | list) or len(data) != 2:
        return False
    if any(part is None or isinstance(part, Tensor) for part in data):
        return True
    if all(isinstance(part, Batch) for part in data):
        return False
    if all(isinstance(part, Mapping) for part in data):
        return data[0].keys().isdisjoint(data[1])
    if not all(isinstance(part, tuple | list) and len(part) == 2 for part in data):
        return True
    first, second = ({(t.ndim, t.is_floating_point()) for t in tensors_in(x)} for x, _ in data)
    return first != second and may_be_one_pair(data)


def unwrapped(model: nn.Module) -> nn.Module:
    """The module inside parallel and compiled wrappers."""
    while isinstance(model, WRAPPERS) or "_orig_mod" in dict(model.named_children()):
        model = model.get_submodule("module" if isinstance(model, WRAPPERS) else "_orig_mod")
    return model


def _accepts(model: nn.Module, args: Iterable[Any], keywords: Mapping[str, Any]) -> bool:
    try:
        inspect.signature(unwrapped(model).forward).bind(*args, **keywords)
    except TypeError:
        return False
    except ValueError:  # a traced module has no signature, and takes tensors by position
        return not keywords
    return True
