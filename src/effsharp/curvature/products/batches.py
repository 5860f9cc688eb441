"""The forms in which data may be given, and how a model is called on a batch."""

import inspect
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from effsharp.curvature.products.trees import map_tensors, tensors_in

Data = tuple[Any, Any] | Mapping[str, Any] | Iterable[Any]


@dataclass(frozen=True)
class Batch:
    """Inputs and target, with the examples along the first dimension."""

    inputs: Any
    target: Any
    size: int

    @classmethod
    def of(cls, item: Any) -> "Batch":
        """Read an `(x, y)` pair, or a dict whose target is its `labels` (or else the dict)."""
        if isinstance(item, Mapping):
            inputs, target = item, item.get("labels", item)
        elif isinstance(item, tuple | list) and len(item) == 2:
            inputs, target = item
        else:
            raise TypeError(f"a batch must be an (x, y) pair or a dict, got {type(item).__name__}")
        lengths = [len(t) for t in tensors_in(inputs) or tensors_in(target) if t.ndim]
        if not lengths:
            raise TypeError("a batch must hold tensors whose first dimension is the example")
        return cls(inputs, target, lengths[0])

    def to(self, device: torch.device, dtype: torch.dtype | None = None) -> "Batch":
        """The batch on `device`, with floating-point tensors in at least `dtype`."""

        def convert(tensor: Tensor) -> Tensor:
            if dtype is not None and tensor.is_floating_point():
                tensor = tensor.to(torch.promote_types(tensor.dtype, dtype))
            # Autograd cannot save a tensor that was made in inference mode.
            return (tensor.clone() if tensor.is_inference() else tensor).to(device)

        return Batch(
            map_tensors(convert, self.inputs), map_tensors(convert, self.target), self.size
        )

    def forward(self, model: nn.Module) -> Any:
        """Call the model, unpacking a dict or tuple of inputs if its signature asks for that."""
        inputs = self.inputs
        if isinstance(inputs, Mapping):
            unlabelled = {key: value for key, value in inputs.items() if key != "labels"}
            for keywords in (inputs, unlabelled):
                if _accepts(model, (), keywords):
                    return model(**keywords)
        elif isinstance(inputs, tuple | list) and _accepts(model, inputs, {}):
            return model(*inputs)
        return model(inputs)


def as_batches(data: Data) -> Iterable[Any]:
    """`data` as something that can be iterated again and again, a batch at a time."""
    if isinstance(data, Mapping) or _is_pair(data):
        return [data]
    if isinstance(data, Iterator):
        return list(data)
    if isinstance(data, Tensor) or not isinstance(data, Iterable):
        raise TypeError(
            f"data must be an (x, y) pair or an iterable of batches, got {type(data).__name__}"
        )
    return data


def _is_pair(data: Data) -> bool:
    if not isinstance(data, tuple | list) or len(data) != 2:
        return False
    return any(part is None or isinstance(part, Tensor) for part in data)


def _accepts(model: nn.Module, args: Iterable[Any], keywords: Mapping[str, Any]) -> bool:
    try:
        inspect.signature(model.forward).bind(*args, **keywords)
    except TypeError:
        return False
    return True
