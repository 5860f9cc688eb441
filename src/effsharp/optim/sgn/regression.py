"""The target and the loss of SGN's step, checked before anything changes."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from effsharp.curvature.devices import moved, widened
from effsharp.curvature.errors import require_finite_loss
from effsharp.curvature.products.losses import Loss, LossFunction
from effsharp.optim.sgn.jacobian import one_per_example


def require_summed(
    loss_fn: LossFunction | None, batch: tuple[Tensor, Tensor] | None = None
) -> None:
    """With a `batch` of outputs and targets, a loss that is not built in is tried on two copies."""
    is_mean = loss_fn is not None and Loss(loss_fn).is_mean
    if loss_fn is not None and batch is not None and Loss(loss_fn).is_open:
        with suppress(RuntimeError):  # it holds something of the batch's own size
            outputs, target = batch
            once = float(loss_and_slopes(loss_fn, outputs, target, [])[0])
            doubled = torch.cat([outputs, outputs]), torch.cat([target, target])
            twice = float(loss_and_slopes(loss_fn, *doubled, [])[0])
            is_mean = abs(twice - once) < 1e-3 * abs(once)
    if is_mean:
        raise ValueError(
            "SGN sums the loss over the batch, as it sums the metric, and this loss is a mean: "
            'pass reduction="sum" to it'
        )


def checked_target(y: Any, output: Tensor, loss_fn: LossFunction | None) -> Tensor:
    """A vector for one output. For several, it has their shape, or holds class numbers."""
    if output.ndim == 1 or not isinstance(y, Tensor):
        return one_per_example(y, len(output), "the target").detach()
    builtin = functional.mse_loss if loss_fn is None else Loss(loss_fn).builtin
    over_labels = None, functional.cross_entropy, functional.nll_loss
    takes_labels = builtin in over_labels and not y.is_floating_point()
    if y.shape != output.shape and not (takes_labels and y.shape[:1] == output.shape[:1]):
        raise ValueError(
            f"the target must have the output's shape {tuple(output.shape)}, got {tuple(y.shape)}. "
            'Class numbers need loss_fn=nn.CrossEntropyLoss(reduction="sum").'
        )
    return y.detach()


def loss_and_slopes(
    loss_fn: LossFunction | None, outputs: Tensor, target: Tensor, weights: Sequence[Tensor]
) -> tuple[Tensor, Tensor]:
    """Σℓ(φᵢ, yᵢ), and each ℓ′(φᵢ, yᵢ) in float64."""
    if loss_fn is None:
        slopes = widened(outputs) - widened(target)
        dtype = torch.promote_types(outputs.dtype, torch.float32)
        loss = moved(slopes.flatten() @ slopes.flatten() / 2, outputs.device, dtype)
    else:
        with torch.enable_grad():
            outputs = outputs.detach().requires_grad_()
            is_labels = outputs.ndim > 1 and target.shape != outputs.shape
            losses = loss_fn(outputs, target if is_labels else target.to(outputs.dtype))
            if not (isinstance(losses, Tensor) and losses.requires_grad):
                raise ValueError("loss_fn must return a tensor that depends on the output")
            if losses.ndim and outputs.ndim == 1:
                losses = one_per_example(losses, len(outputs), "the loss, unless it is a sum,")
            loss = losses.sum()
            slopes, *direct = torch.autograd.grad(loss, [outputs, *weights], allow_unused=True)
        if any(part is not None for part in direct):
            raise ValueError("the loss may depend on the weights only through the model's output")
    require_finite_loss(loss.item())
    return loss.detach(), widened(slopes)
