"""What a loss does with an output, found without giving it any value that the model has not."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from effsharp.curvature.backward import derivative, filled, pull_back
from effsharp.curvature.products.inspection import nodes_behind
from effsharp.curvature.products.losses import Head

# The place of the argument whose logarithm each takes.
_LOGARITHMS = {f"log{base}{end}": 0 for base in ("", "2", "10", "1p", "it") for end in ("", "_")}
_LOGARITHMS |= {"special_log1p": 0, "special_logit": 0, "binary_cross_entropy": 0}
_LOGARITHMS |= {"xlogy": 1, "xlog1py": 1, "special_xlogy": 1, "special_xlog1py": 1}
_COMPARISONS = {"gt", "ge", "lt", "le", "__gt__", "__ge__", "__lt__", "__le__", "sign", "sgn"}
# Loose enough for a loss that guards its logarithm with a small constant or a clamp.
_GUARD, _TOLERANCE = 1e-2, 1e-2


class Use(TorchFunctionMode):
    """Watches one call of the loss, at the model's own `output`."""

    def __init__(self, head: Head, output: Tensor) -> None:
        super().__init__()
        self._leaf = output.detach().requires_grad_()
        self._arguments: list[Tensor] = []
        self._asserted: list[Tensor] = []
        self._compares = False
        with self:
            self._value = head.at({output: self._leaf})

    def __torch_function__(
        self, func: Callable[..., Any], _: Iterable[type], args: Any = (), kwargs: Any = None
    ) -> Any:
        name = getattr(func, "__name__", "")
        if (place := _LOGARITHMS.get(name)) is not None:
            argument = args[place] if place < len(args) else kwargs[("input", "other")[place]]
            if getattr(argument, "requires_grad", False):
                self._arguments.append(argument.detach() + ("1p" in name))
                self._asserted += [argument] * (name == "binary_cross_entropy")
        elif name in _COMPARISONS:
            self._compares |= any(getattr(x, "requires_grad", False) for x in args)
        return func(*args, **kwargs or {})

    def takes_probabilities(self) -> bool:
        """Whether it may be tried on other probabilities, or on their logarithms.

        A loss that checks the p of its log p may refuse those, and on CUDA that is fatal. So then
        p must be the output itself, and not one that has been rescaled.
        """
        f = self._leaf.detach()
        is_logarithm = bool(f.max() <= 0)
        if not self._arguments:
            return is_logarithm and self._is_linear()
        if not (self._asserted or self._compares):
            return True
        if any(self._derivative(p.sum()).count_nonzero() > p.numel() for p in self._asserted):
            return False  # a sum of several outputs may pass 1
        least, largest = (f.exp() if is_logarithm else f).aminmax()

        def is_output(p: Tensor) -> bool:
            p = p[(p > _GUARD) & ((p - 1).abs() > _GUARD)]  # the others may be masked or guarded
            return any(((q > least - _GUARD) & (q < largest + _GUARD)).all() for q in (p, 1 - p))

        return bool(f.any()) and all(map(is_output, self._arguments))

    def reciprocal_terms(self) -> tuple[Tensor, Tensor] | None:
        """a and c, if ∂L/∂f = a − c/f near the output. c is 0 unless that is positive.

        Then the second derivative is h = c/f², and the third is −2h/f.
        """
        f = self._leaf.detach()
        try:
            slope = self._derivative(self._value)
            if self._is_linear():
                return slope.detach(), torch.zeros_like(f)
            if f.min() < 0:
                return None
            second = self._derivative(slope.sum())
            third, noise = (
                self._derivative(second.sum()),
                1 + f.flatten().cumsum(0).view(f.shape) % 1,
            )
            (image,) = filled(pull_back([slope], [self._leaf], [noise]), [f])
        except torch.OutOfMemoryError:
            raise
        except RuntimeError:  # torch lacks one of these derivatives
            return None
        count, size = second * f * f, (second * f * f).abs().sum()
        misfit = ((third * f + 2 * second).abs() + (image - second * noise).abs()) * f * f
        if not misfit.sum() < _TOLERANCE * size:
            return None
        constant = slope + second * f
        is_absent = (constant * f).abs().sum() < _TOLERANCE * size
        return constant.detach() * ~is_absent, count.detach()

    def _is_linear(self) -> bool:
        """Not in pieces, as the absolute error is."""
        slope = self._derivative(self._value)
        # The slope of `nll_loss` is a function of its input in form only.
        nodes = {node.name() for node in nodes_behind(self._value)}
        if any(name.startswith("NllLoss") for name in nodes) and slope.requires_grad:
            return not (
                self._compares or self._arguments or self._derivative(slope.square().sum()).any()
            )
        return not (slope.requires_grad or self._compares)

    def _derivative(self, scalar: Tensor) -> Tensor:
        return filled(derivative(scalar, [self._leaf], graph=True), [self._leaf])[0]
