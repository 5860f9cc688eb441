"""Undoing what a pass writes into tensors that were there before it, wherever those are kept."""

from collections.abc import Callable, Iterable
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import torch
from torch import Tensor, UntypedStorage
from torch.overrides import TorchFunctionMode

from effsharp.curvature.products.inspection import is_in_place
from effsharp.curvature.products.trees import is_plain

_WITH_STATISTICS = ("batch_norm", "instance_norm")


class Journal(TorchFunctionMode):
    """Such as a teacher's weights, or a queue of features."""

    def __init__(self) -> None:
        super().__init__()
        self.has_written = False
        self._new = WeakSet[UntypedStorage]()
        self._old = WeakKeyDictionary[UntypedStorage, Tensor]()
        self._assigned: dict[Tensor, tuple[Tensor, Tensor]] = {}
        self._flags: dict[Tensor, bool] = {}

    def spare(self, tensor: Tensor) -> Tensor:
        """It is a copy, which may be written."""
        if is_plain(tensor):
            self._new.add(tensor.untyped_storage())
        return tensor

    def is_old(self, tensor: Any) -> bool:
        is_constant = is_plain(tensor) and tensor.is_leaf
        return is_constant and tensor.untyped_storage() not in self._new

    def undo(self) -> bool:
        """Whether there was anything to undo."""
        if not (self._old or self._assigned or self._flags):
            return False
        for storage, values in self._old.items():
            _whole(storage, values).copy_(values)
        for tensor, (old, new) in self._assigned.items():
            if tensor.data_ptr() == new.data_ptr():  # or it was lent, and is back already
                tensor.data = old
        for tensor, flag in self._flags.items():
            tensor.requires_grad = flag
        for entries in (self._old, self._assigned, self._flags):
            entries.clear()
        return True

    def __torch_function__(
        self, func: Callable[..., Any], _: Iterable[type], args: Any = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name == "__get__":
            return func(*args)
        if name in ("__set__", "requires_grad_"):
            self._note_setting(getattr(func, "__self__", func).__name__, *args)
        elif is_in_place(name) or kwargs.get("inplace"):
            self._keep(args[0] if args else kwargs.get("tensor"))
        elif name in _WITH_STATISTICS:
            self._keep([*args[1:3], kwargs.get("running_mean"), kwargs.get("running_var")])
        if "out" in kwargs:
            self._keep(kwargs["out"])
        result = func(*args, **kwargs)
        if type(result) is Tensor and result.is_leaf and is_plain(result):
            storage = result.untyped_storage()
            if not any(is_plain(x) and x.untyped_storage() is storage for x in args):
                self._new.add(storage)
        return result

    def _note_setting(self, name: str, tensor: Tensor, value: Any = True) -> None:
        if not self.is_old(tensor) and tensor not in self._assigned:
            return
        self.has_written = True
        if name == "data":
            self._assigned[tensor] = self._assigned.get(tensor, (tensor.detach(),))[0], value
        elif name.startswith("requires_grad") and tensor.requires_grad != value:
            self._flags.setdefault(tensor, tensor.requires_grad)

    def _keep(self, written: Any) -> None:
        for tensor in written if isinstance(written, list | tuple) else [written]:
            if self.is_old(tensor) and (storage := tensor.untyped_storage()) not in self._old:
                self._old[storage], self.has_written = _whole(storage, tensor).clone(), True


def _whole(storage: UntypedStorage, like: Tensor) -> Tensor:
    """All that the storage holds. Writing it raises no tensor's version."""
    count = storage.nbytes() // like.element_size()
    return torch.empty(0, dtype=like.dtype, device=like.device).set_(storage, 0, (count,), (1,))
