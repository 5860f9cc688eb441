"""Seeing how a loss is made, where it is not a built-in one that stands by itself."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, nll_loss
from torch.overrides import TorchFunctionMode

from effsharp.curvature.devices import Number, is_at_hand
from effsharp.curvature.products.inspection import is_in_place
from effsharp.curvature.products.losses import BUILT_IN, Loss, LossFunction
from effsharp.curvature.products.trees import tensors_in

_PRODUCTS = {"mul", "mul_", "__mul__", "__rmul__", "__imul__"}
_QUOTIENTS = {"div", "div_", "__truediv__", "__itruediv__"}
_CASTS = {"float", "to", "mean", "squeeze"}


@dataclass(frozen=True)
class LossCall:
    """A built-in loss times `factor`."""

    function: LossFunction
    prediction: Tensor
    target: Tensor
    factor: Number = 1.0

    @property
    def multiplier(self) -> Number:
        """Of each term."""
        loss = Loss(self.function)
        count = 1 if loss.is_sum else loss.denominator(self.target, 0)
        return self.factor / (count if isinstance(count, Tensor) else count or math.nan)

    @property
    def class_weights(self) -> Number:
        """One number that changes with them, as it does if they are worked out from the batch."""
        is_categorical = Loss(self.function).builtin in (cross_entropy, nll_loss)
        options = getattr(self.function, "keywords", {})
        weights = options.get("weight" if is_categorical else "pos_weight")
        is_by_example = weights is not None and weights.shape[:1] == self.target.shape[:1]
        if weights is None or (is_by_example and not is_categorical):
            return 0.0
        return weights.flatten().cumsum(0).sum()


class LossCalls(TorchFunctionMode):
    """Watches a pass.

    Attributes:
        found: The tensors that are multiples of one built-in loss.
        has_mean: Whether a scalar has been made by taking a mean.
        divisors: The constants by which scalars and vectors have been divided.
        counts: Those, and what each mean that gave a scalar was over.
    """

    def __init__(self) -> None:
        super().__init__()
        self.found: dict[Tensor, LossCall] = {}
        self.has_mean, self.divisors = False, list[Number]()
        self.counts: list[Number] = []

    def __torch_function__(
        self, func: Callable[..., Any], _: Iterable[type], args: Any = (), kwargs: Any = None
    ) -> Any:
        result, name = func(*args, **(kwargs := kwargs or {})), getattr(func, "__name__", "")
        if name == "__get__" or not isinstance(result, Tensor) or result.ndim > 1:
            return result
        call, is_trained = None, result.requires_grad and not result.ndim
        self.has_mean |= is_trained and kwargs.get("reduction") in ("mean", "batchmean")
        if func in BUILT_IN and not result.ndim:
            if len(args) == 2 and not any(t.requires_grad for t in tensors_in([args[1], kwargs])):
                # squeeze() leaves scalars of a batch of one.
                pair = args if args[0].ndim else map(torch.atleast_1d, args)
                call = LossCall(partial(func, **kwargs), *pair)
                if (loss := Loss(call.function)).is_mean:
                    self.counts.append(loss.denominator(call.target, 0))
        elif name in _PRODUCTS | _QUOTIENTS and not kwargs and result.requires_grad:
            call = self._scaled(name, *args)
        elif name in _CASTS and args:
            if name == "mean" and is_trained and args[0].ndim:
                self.has_mean = True
                self.counts.append(args[0].numel())
            call = self.found.get(args[0])
        if call is not None:
            self.found[result] = call
        elif is_in_place(name):
            self.found.pop(result, None)
        return result

    def _scaled(self, name: str, loss: Any, constant: Any) -> LossCall | None:
        if name in _PRODUCTS and not getattr(loss, "requires_grad", False):
            loss, constant = constant, loss
        if isinstance(constant, Tensor) and (constant.requires_grad or constant.numel() != 1):
            return None
        if is_at_hand(constant) and not (constant := float(constant)) > 0:
            return None
        factor = constant if name in _PRODUCTS else 1 / constant
        self.divisors.append(constant if name in _QUOTIENTS else 1 / constant)
        self.counts.append(self.divisors[-1])
        call = self.found.get(loss)
        return call and replace(call, factor=call.factor * factor)
