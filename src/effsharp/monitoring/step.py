"""A trainer's step from a batch to its loss, as a model."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from effsharp.curvature.products.batches import Batch
from effsharp.curvature.products.borrowing.holdings import contents
from effsharp.curvature.products.borrowing.isolation import restore
from effsharp.curvature.products.forward import LossCall
from effsharp.curvature.products.losses import BUILT_IN
from effsharp.curvature.products.trees import tensors_in

_REMEDY = (
    "effsharp's monitor ran the training step on its probe. probe_data= takes batches as the "
    "loader gives them, and loss_fn= replaces the step."
)
_PRODUCTS = {"mul", "mul_", "__mul__", "__rmul__", "__imul__"}
_QUOTIENTS = {"div", "div_", "__truediv__", "__itruediv__"}


class Step(nn.Module):
    """`compute(batch)` gives the loss of `module`, and so does this model.

    Where the loss is a multiple of one built-in loss, such as a cross-entropy, it gives that call
    instead. Then the denominator is known, and G, as they are for a loss that stands by itself.
    What `compute` changes in the attributes of `others`, such as the trainer, is undone.
    """

    def __init__(
        self, module: nn.Module, compute: Callable[[Any], Tensor], others: Sequence[Any]
    ) -> None:
        super().__init__()
        self.module, self._compute, self._others = module, compute, tuple(others)

    def forward(self, batch: Any) -> Tensor | LossCall:
        try:
            with _Calls() as calls:
                loss = self.loss(batch)
        except Exception as error:
            error.add_note(_REMEDY)
            raise
        return calls.found.get((loss, loss._version), loss)

    def loss(self, batch: Any) -> Tensor:
        holders = list(map(vars, self._others))
        before = [*contents(holders, 1), *contents(v for h in holders for v in h.values())]
        try:
            loss = self._compute(batch)
        finally:
            restore(before)
        if not isinstance(loss, Tensor):
            raise TypeError(f"the training step must give a loss, got {loss!r}")
        return loss


class PlainStep(Step):
    """Always gives the loss itself."""

    def forward(self, batch: Any) -> Tensor:
        return self.loss(batch)


def as_input(batch: Any) -> Batch:
    """A trainer's batch, for a `Step`."""
    return Batch((batch,), batch)


def given_loss(loss: Tensor, _: Any) -> Tensor:
    """The `loss_fn` of a `Step`."""
    return loss


class _Calls(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.found: dict[tuple[Tensor, int], LossCall] = {}

    def __torch_function__(
        self, func: Callable[..., Any], _: Iterable[type], args: Any = (), kwargs: Any = None
    ) -> Any:
        scaled = None if kwargs else self._scaled(getattr(func, "__name__", ""), args)
        result = func(*args, **(kwargs := kwargs or {}))
        if func in BUILT_IN and len(args) == 2 and not _needs_gradient(args[1], kwargs):
            # squeeze() leaves scalars of a batch of one.
            pair = args if args[0].ndim else map(torch.atleast_1d, args)
            self.found[result, result._version] = LossCall(partial(func, **kwargs), *pair)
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
        # A half is that of least squares, and any other fraction is taken for 1/n.
        is_divided = call.is_divided or name in _QUOTIENTS or 0.5 != factor < 1
        factor = factor if name in _PRODUCTS else 1 / factor
        return replace(call, factor=call.factor * factor, is_divided=is_divided)


def _needs_gradient(*parts: Any) -> bool:
    return any(tensor.requires_grad for tensor in tensors_in(parts))
