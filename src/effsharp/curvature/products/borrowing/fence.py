"""No kernel is given an argument that is out of its range.

On CUDA that is an assert, which ends all of the process's work on the device. Stretched weights
and batches that are cut anew may well lead to such arguments. So they are replaced, and the fact
is noted on the device, for which the host need not wait.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from effsharp.curvature.devices import read
from effsharp.curvature.products.trees import is_plain

_ALONG_DIM = {"gather", "index_select", "scatter", "scatter_add", "scatter_reduce", "index_add"}
_ALONG_DIM |= {"index_copy", "index_fill", "index_reduce"}
_INTEGERS = (torch.int32, torch.int64)


class OutOfRangeError(IndexError, ValueError):
    """The model or the loss has given a function an index or a probability that it cannot take."""


class Fence(TorchFunctionMode):
    """A pass is of no use if any of its `breaches` is true."""

    def __init__(self) -> None:
        super().__init__()
        self.breaches: dict[str, Tensor] = {}

    def require_clear(self, values: Sequence[float] | None = None) -> None:
        """`values` are those of the `breaches`, if they have been read."""
        values = read(list(self.breaches.values())) if values is None else values
        for what, is_breached in zip(self.breaches, values, strict=True):
            if is_breached:
                raise OutOfRangeError(f"{what} is out of range")

    def __torch_function__(
        self, func: Callable[..., Any], _: Iterable[type], args: Any = (), kwargs: Any = None
    ) -> Any:
        name = getattr(func, "__name__", "")
        if (guard := _GUARDS.get(name.rstrip("_"))) is None:
            return func(*args, **kwargs or {})
        guard(call := _Call(self, func, list(args), dict(kwargs or {})))
        return func(*call.args, **call.kwargs)


class _Call:
    def __init__(self, fence: Fence, func: Any, args: list[Any], kwargs: dict[str, Any]) -> None:
        self.fence, self.func, self.args, self.kwargs = fence, func, args, kwargs

    def get(self, position: int, name: str) -> Any:
        return self.args[position] if position < len(self.args) else self.kwargs.get(name)

    def limit(
        self, position: int, name: str, test: Callable[[Tensor], Tensor], safe: float
    ) -> None:
        if is_plain(value := self.get(position, name)):
            value = self.kept(f"the {name} of {self.func.__name__}", value, test(value), safe)
            holder: Any = self.args if position < len(self.args) else self.kwargs
            holder[position if holder is self.args else name] = value

    def indices(self, position: int, name: str, count: int, least: int = 0) -> None:
        if is_plain(index := self.get(position, name)) and index.dtype in _INTEGERS:
            self.limit(position, name, lambda i: (least <= i) & (i < count), 0)

    def kept(self, what: str, value: Tensor, is_valid: Tensor, safe: float) -> Tensor:
        is_invalid, breaches = ~is_valid, self.fence.breaches
        if not is_plain(is_invalid) or (is_invalid.is_cpu and not is_invalid.any()):
            return value
        breach = is_invalid.any()
        breaches[what] = breach | breaches[what] if what in breaches else breach
        return value.masked_fill(is_invalid, safe)


def _classes(call: _Call) -> None:
    scores, target = call.get(0, "input"), call.get(1, "target")
    if not target.is_floating_point():
        count, ignored = (
            scores.shape[min(1, scores.ndim - 1)],
            call.kwargs.get("ignore_index", -100),
        )
        call.limit(1, "target", lambda y: (y >= 0) & (y < count) | (y == ignored), 0)


def _embedding(call: _Call) -> None:
    is_table_first = call.get(0, "input").is_floating_point()
    call.indices(is_table_first, "input", len(call.get(not is_table_first, "weight")))


def _along_dim(call: _Call) -> None:
    tensor, dim = call.get(0, "input"), call.get(1, "dim")
    if isinstance(dim, int) and tensor.ndim:
        call.indices(2, "index", tensor.shape[dim])


def _taken(call: _Call) -> None:
    tensor, dim = call.get(0, "input"), call.get(2, "dim")
    count = tensor.numel() if dim is None else tensor.shape[dim]
    call.indices(1, "index" if call.func.__name__ == "take" else "indices", count, -count)


def _one_hot(call: _Call) -> None:
    count = call.get(1, "num_classes") or -1
    call.indices(0, "tensor", count if count > 0 else torch.iinfo(torch.int32).max)


def _subscripts(call: _Call) -> None:
    given = call.get(1, "indices")
    is_several = isinstance(given, tuple) or call.func.__name__.startswith("index_put")
    parts = list(given) if is_several else [given]
    if len(call.args) < 2 or not any(isinstance(part, Tensor | list | range) for part in parts):
        return
    shape, dim, widths = call.args[0].shape, 0, list(map(_dimensions_taken, parts))
    for place, (part, width) in enumerate(zip(parts, widths, strict=True)):
        count = shape[dim] if dim < len(shape) else math.inf
        if is_plain(part) and part.dtype in _INTEGERS:
            parts[place] = call.kept("an index", part, (-count <= part) & (part < count), 0)
        elif isinstance(part, list | range) and any(
            type(i) is int and not -count <= i < count for i in part
        ):
            raise OutOfRangeError("an index is out of range")
        dim += len(shape) - sum(widths) if part is ... else width
    call.args[1] = tuple(parts) if is_several else parts[0]


def _dimensions_taken(part: Any) -> int:
    if isinstance(part, Tensor) and part.dtype in (torch.bool, torch.uint8):
        return part.ndim
    return 0 if part is None or part is ... or isinstance(part, bool) else 1


def _is_probability(p: Tensor) -> Tensor:
    return (p >= 0) & (p <= 1)


def _binary(call: _Call) -> None:
    call.limit(0, "input", _is_probability, 0.5)
    call.limit(1, "target", _is_probability, 0.5)


def _bernoulli(call: _Call) -> None:
    call.limit(call.func.__name__.endswith("_"), "input", _is_probability, 0.5)


def _multinomial(call: _Call) -> None:
    call.limit(0, "input", lambda p: p.isfinite() & (p >= 0) & (p.sum(-1, keepdim=True) > 0), 1)


_GUARDS: dict[str, Callable[[_Call], None]] = {
    **dict.fromkeys(["cross_entropy", "nll_loss"], _classes),
    **dict.fromkeys(["embedding", "embedding_bag"], _embedding),
    **dict.fromkeys(_ALONG_DIM, _along_dim),
    **dict.fromkeys(["take", "take_along_dim"], _taken),
    **dict.fromkeys(["__getitem", "__setitem", "index_put"], _subscripts),
    "one_hot": _one_hot,
    "binary_cross_entropy": _binary,
    "bernoulli": _bernoulli,
    "multinomial": _multinomial,
    "poisson": lambda call: call.limit(0, "input", lambda rate: rate >= 0, 0),
}
