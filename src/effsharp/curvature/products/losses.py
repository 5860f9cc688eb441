"""What a loss function averages over, so that batches can be combined as if they were one."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from torch import Tensor, nn
from torch.nn import functional

from effsharp.curvature.devices import Number, widest_dtype
from effsharp.curvature.errors import require_choice
from effsharp.curvature.products.trees import copied, map_tensors
from effsharp.curvature.supervision import supervised

LossFunction = Callable[[Any, Any], Tensor]
Reduction = Literal["mean", "sum"] | Callable[[Any], float | Tensor] | None

# The built-in losses whose mean is not over examples: those over labels, then over elements.
_FUNCTIONS: dict[type, Callable[..., Tensor]] = {
    nn.CrossEntropyLoss: functional.cross_entropy,
    nn.NLLLoss: functional.nll_loss,
    nn.MSELoss: functional.mse_loss,
    nn.L1Loss: functional.l1_loss,
    nn.SmoothL1Loss: functional.smooth_l1_loss,
    nn.HuberLoss: functional.huber_loss,
    nn.BCELoss: functional.binary_cross_entropy,
    nn.BCEWithLogitsLoss: functional.binary_cross_entropy_with_logits,
    nn.KLDivLoss: functional.kl_div,
    nn.PoissonNLLLoss: functional.poisson_nll_loss,
    nn.SoftMarginLoss: functional.soft_margin_loss,
    nn.HingeEmbeddingLoss: functional.hinge_embedding_loss,
}
BUILT_IN = frozenset(_FUNCTIONS.values())
_BEFORE_LINK = (functional.cross_entropy, functional.binary_cross_entropy_with_logits)
_AFTER_LINK = (functional.nll_loss, functional.kl_div, functional.binary_cross_entropy)


@dataclass(frozen=True)
class Measured:
    """The reduction of a loss that has stated none.

    Attributes:
        denominators: Those of this rank's batches. Without them, a mean is over the examples.
        fault: Why the batches' losses do not give that of all the data, if they do not.
        has_scale: Whether it is known at least if it grows with the number of examples.
    """

    is_sum: bool = False
    denominators: tuple[float, ...] = ()
    fault: str | None = None
    has_scale: bool = True


class Loss:
    """A loss function together with its denominator.

    Built-in losses are recognised as modules, as functions and through `functools.partial`.
    """

    def __init__(self, function: LossFunction, reduction: Reduction | Measured = None) -> None:
        if isinstance(reduction, Measured):
            reduction = "sum" if reduction.is_sum else "mean"
        if not callable(function) or isinstance(function, type):
            raise TypeError(f"loss_fn must be a callable loss_fn(output, target), got {function!r}")
        self.function = function
        self.builtin, self._options = _identify(function)
        self._count = reduction if callable(reduction) else None
        own = self._options.get("reduction", "mean") if self.builtin else None
        if reduction is not None and not callable(reduction):
            require_choice("reduction", reduction, ("mean", "sum"))
            if own is not None and (own == "sum") != (reduction == "sum"):
                raise ValueError(f"reduction={reduction!r} contradicts the loss's own {own!r}")
        self.is_sum = (reduction or own) == "sum"
        self.is_mean = (reduction or own) in ("mean", "batchmean")
        self.is_open = reduction is None and own is None
        """Whether it has yet to be measured if this is a mean or a sum."""

    def settle(self, measured: Measured) -> None:
        self.is_open, self.is_sum = False, measured.is_sum

    def __call__(self, output: Any, target: Any) -> Tensor:
        value = supervised(self.function, self.prediction(output), target)
        if not isinstance(value, Tensor) or value.numel() != 1:
            got = f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else type(value)
            raise ValueError(f"loss_fn must return a scalar tensor, got {got}: reduce it")
        return value.reshape(()) if value.ndim else value

    def times(self, factor: Number, is_sum: bool) -> "Loss":
        """`is_sum` is of the result. A sum that becomes a mean is one over 1/`factor` items."""
        if isinstance(factor, Tensor) or factor != 1:
            function = self.function
            self.function = lambda output, target: function(output, target) * factor
        if self.is_sum and not is_sum:
            self._count = lambda _: 1 / factor
        self.is_sum, self.is_mean = is_sum, not is_sum
        return self

    def prediction(self, output: Any) -> Any:
        """Built-in losses take a tensor, which an output object keeps in `logits`."""
        return getattr(output, "logits", output) if self.builtin else output

    @property
    def may_follow_link(self) -> bool:
        """Whether it may be a likelihood whose softmax or sigmoid is in the model."""
        return self.builtin in (None, *_AFTER_LINK)

    @property
    def may_saturate(self) -> bool:
        """Whether its curvature may vanish with it, as a cross-entropy's does."""
        return self.may_follow_link or self.builtin in _BEFORE_LINK

    @property
    def may_take_rates(self) -> bool:
        """Whether it may be Poisson's likelihood, with the exponential in the model."""
        return self.builtin in (None, functional.poisson_nll_loss)

    @property
    def counts_examples(self) -> bool:
        """Whether the weight of a batch is its number of examples."""
        return self.builtin is None and self._count is None and not self.is_sum

    def denominator(self, target: Any, examples: int) -> Number:
        """What the loss of one batch is divided by."""
        if self._count is not None:
            count = self._count(target)
            return count if isinstance(count, Tensor) else float(count)
        if self.builtin is None:
            return examples
        if not isinstance(target, Tensor):
            raise TypeError(f"a built-in loss needs a tensor as its target, got {type(target)}")
        if self._options.get("reduction") == "batchmean":
            return len(target)
        if self.builtin not in (functional.cross_entropy, functional.nll_loss):
            return target.numel()
        if (ignored := self.ignored(target)) is None:  # class probabilities, along dimension 1
            return target.numel() / target.shape[min(1, target.ndim - 1)]
        if (weight := self._options.get("weight")) is None:
            return (~ignored).sum()
        # A label that is out of range is for the loss to report.
        weights = weight.to(target.device)[target.long().clamp(0, len(weight) - 1)]
        return weights.masked_fill(ignored, 0).sum(dtype=widest_dtype(target.device))

    def ignored(self, target: Any) -> Tensor | None:
        """Where the labels are `ignore_index`, if this is a built-in loss on labels."""
        is_categorical = self.builtin in (functional.cross_entropy, functional.nll_loss)
        if not is_categorical or target.is_floating_point():
            return None
        return target == self._options.get("ignore_index", -100)


class Head:
    """One batch's weighted loss as a function of the model's output."""

    def __init__(self, loss: Loss, output: Any, target: Any, weight: float) -> None:
        self.loss, self._output, self._weight = loss, output, weight
        self._target = self._own(target)

    def weighted(self, output: Any, target: Any) -> Tensor:
        value = self.loss(output, target)
        return value if self._weight == 1 else value * self._weight

    def at(self, values: Mapping[Tensor, Tensor]) -> Tensor:
        """With these values in place of output tensors, and the others held constant."""
        output = map_tensors(lambda f: values[f] if f in values else f.detach(), self._output)
        return self.weighted(output, self._own(self._target))

    def _own(self, target: Any) -> Any:
        """A user's loss may change its target, and is called more than once."""
        return target if self.loss.builtin else copied(target)


def _identify(function: Any) -> tuple[Callable[..., Tensor] | None, dict[str, Any]]:
    """The built-in loss behind `function`, if any, and the options that it was given."""
    if isinstance(function, functools.partial):
        builtin, options = _identify(function.func)
        if function.keywords.get("size_average") is False:  # it would overrule `reduction`
            raise ValueError('torch has deprecated size_average=False. Pass reduction="sum".')
        return builtin, options | function.keywords
    if isinstance(function, nn.Module):
        names = [n for n in ("reduction", "weight", "ignore_index") if hasattr(function, n)]
        same = (
            f for cls, f in _FUNCTIONS.items() if type(function).forward is vars(cls)["forward"]
        )
        return next(same, None), {name: getattr(function, name) for name in names}
    return (function if function in _FUNCTIONS.values() else None), {}
