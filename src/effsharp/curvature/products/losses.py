"""What a loss function averages over, so that batches can be combined as if they were one."""

import functools
from collections.abc import Callable
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from effsharp.curvature.errors import require_choice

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


class Loss:
    """A loss function together with its denominator.

    Built-in losses are recognised as modules, as functions and through `functools.partial`.
    """

    def __init__(self, function: LossFunction, reduction: Reduction = None) -> None:
        if not callable(function) or isinstance(function, type):
            raise TypeError(f"loss_fn must be a callable loss_fn(output, target), got {function!r}")
        self.function = function
        self.builtin, self._options = _identify(function)
        self._count = reduction if callable(reduction) else None
        own = self._options.get("reduction", "mean" if self.builtin else None)
        if reduction is not None and not callable(reduction):
            require_choice("reduction", reduction, ("mean", "sum"))
            if own is not None and (own == "sum") != (reduction == "sum"):
                raise ValueError(f"reduction={reduction!r} contradicts the loss's own {own!r}")
        self.is_sum = (reduction or own) == "sum"
        self.is_mean = (reduction or own) in ("mean", "batchmean")

    def __call__(self, output: Any, target: Any) -> Tensor:
        value = self.function(self.prediction(output), target)
        if not isinstance(value, Tensor) or value.numel() != 1:
            got = f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else type(value)
            raise ValueError(f"loss_fn must return a scalar tensor, got {got}: reduce it")
        return value.reshape(()) if value.ndim else value

    def prediction(self, output: Any) -> Any:
        """Built-in losses take a tensor, which an output object keeps in `logits`."""
        return getattr(output, "logits", output) if self.builtin else output

    def likelihood(self, output: Any, target: Any) -> Tensor:
        """A loss whose second derivative in the output is the Fisher metric of the model.

        That is the loss itself, unless the model has already applied the link function.
        """
        output = self.prediction(output)
        if self.builtin is functional.nll_loss:
            totals = output.detach().logsumexp(1)
            if torch.allclose(totals, torch.zeros_like(totals), atol=1e-3):
                output = output.log_softmax(1)
        elif self.builtin is functional.binary_cross_entropy:
            target = output.detach()
        return self(output, target)

    def denominator(self, target: Any, examples: int) -> float:
        """What the loss of one batch is divided by."""
        if self._count is not None:
            return float(self._count(target))
        if self.builtin is None or self._options.get("reduction") == "batchmean":
            return examples
        if not isinstance(target, Tensor):
            raise TypeError(f"a built-in loss needs a tensor as its target, got {type(target)}")
        if self.builtin not in (functional.cross_entropy, functional.nll_loss):
            return target.numel()
        if target.is_floating_point():  # class probabilities, along dimension 1
            return target.numel() / target.shape[min(1, target.ndim - 1)]
        labels = target[target != self._options.get("ignore_index", -100)]
        weight = self._options.get("weight")
        return labels.numel() if weight is None else weight[labels.long()].double().sum().item()


def _identify(function: Any) -> tuple[Callable[..., Tensor] | None, dict[str, Any]]:
    """The built-in loss behind `function`, if any, and the options that it was given."""
    if isinstance(function, functools.partial):
        builtin, options = _identify(function.func)
        return builtin, options | function.keywords
    if isinstance(function, nn.Module):
        names = [n for n in ("reduction", "weight", "ignore_index") if hasattr(function, n)]
        same = (
            f for cls, f in _FUNCTIONS.items() if type(function).forward is vars(cls)["forward"]
        )
        return next(same, None), {name: getattr(function, name) for name in names}
    return (function if function in _FUNCTIONS.values() else None), {}
