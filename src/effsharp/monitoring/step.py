"""A trainer's step from a batch to its loss, as a model."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from effsharp.curvature.products.forward import LossCall
from effsharp.curvature.products.losses import BUILT_IN
from effsharp.curvature.products.trees import tensors_in

_PRODUCTS = {"mul", "mul_", "__mul__", "__rmul__", "__imul__"}
_QUOTIENTS = {"div", "div_", "__truediv__", "__itruediv__"}


class Step(nn.Module):
    """`compute(batch)` gives the loss of `module`, and so does this model.

    Where the loss is a multiple of one built-in loss, such as a cross-entropy, it gives that call
    instead. Then the denominator is known, and G, as they are for a loss that stands by itself.
    """

    def __init__(self, module: nn.Module, compute: Callable[[Any], Tensor]) -> None:
        super().__init__()
        self.module, self._compute = module, compute

    def forward(self, batch: Any) -> Tensor | LossCall:
        with _Calls() as calls:
            loss = self._compute(batch)
        if not isinstance(loss, Tensor):
            raise TypeError(f"the training step must give a loss on every batch, got {loss!r}")
        return calls.found.get((loss, loss._version), loss)


class _Calls(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.found: dict[tuple[Tensor, int], LossCall] = {}

    def __torch_function__(
        self, func: Callable[..., Any], _: Iterable[type], args: Any = (), kwargs: Any = None
    ) -> Any:
        scaled = None if kwargs else self._scaled(getattr(func, "__name__", ""), args)
        result = func(*args, **(kwargs := kwargs or {}))
        if func in BUILT_IN and not any(t.requires_grad for t in tensors_in([args[1:], kwargs])):
            self.found[result, result._version] = LossCall(partial(func, **kwargs), *args)
        elif scaled is not None:
            self.found[result, result._version] = scaled
        return result

    def _scaled(self, name: str, args: Any) -> LossCall | None:
        """The call that this operation multiplies or divides by a positive constant, if any."""
        if name not in _PRODUCTS | _QUOTIENTS or not isinstance(args[0], Tensor):
            return None
        loss, constant = args
        if (call := self.found.get((loss, loss._version))) is None:
            return None
        if isinstance(constant, Tensor) and (constant.requires_grad or constant.numel() != 1):
            return None
        if not (factor := float(constant)) > 0:
            return None
        is_divided = call.is_divided or name in _QUOTIENTS or factor < 1
        factor = factor if name in _PRODUCTS else 1 / factor
        return replace(call, factor=call.factor * factor, is_divided=is_divided)
