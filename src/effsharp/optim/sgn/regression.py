"""The batch and the loss of a regression step, checked before anything changes."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from effsharp.curvature.errors import NonFiniteError, require_finite_loss
from effsharp.curvature.products.batches import Batch
from effsharp.curvature.products.losses import Loss, LossFunction
from effsharp.curvature.products.trees import tensors_in
from effsharp.optim.sgn.jacobian import one_per_example


def require_summed(loss_fn: LossFunction | None) -> None:
    if loss_fn is not None and Loss(loss_fn).is_mean:
        raise ValueError(
            "SGN sums the loss over the batch, as it sums the metric, and this loss is a mean: "
            'pass reduction="sum" to it'
        )


def checked_batch(x: Any, y: Any) -> Tensor:
    """The target as a vector."""
    size = Batch.of((x, y)).rows
    if size == 0:
        raise ValueError("the batch is empty")
    target = one_per_example(y, size, "the target")
    # An infinite input would pass through tanh to a finite loss.
    for name, tensors in (("inputs", tensors_in(x)), ("targets", [target])):
        if not all(tensor.isfinite().all() for tensor in tensors):
            raise NonFiniteError(f"the {name} of the batch are not finite")
    return target.detach()


def loss_and_slopes(
    loss_fn: LossFunction | None, outputs: Tensor, target: Tensor, weights: Sequence[Tensor]
) -> tuple[Tensor, Tensor]:
    """Σℓ(φᵢ, yᵢ), and each ℓ′(φᵢ, yᵢ) in float64."""
    if loss_fn is None:
        slopes = outputs.double() - target.double()
        loss = (slopes @ slopes / 2).to(torch.promote_types(outputs.dtype, torch.float32))
    else:
        with torch.enable_grad():
            outputs = outputs.detach().requires_grad_()
            losses = loss_fn(outputs, target.to(outputs.dtype))
            if not (isinstance(losses, Tensor) and losses.requires_grad):
                raise ValueError("loss_fn must return a tensor that depends on the output")
            if losses.ndim:
                losses = one_per_example(losses, len(outputs), "the loss, unless it is a sum,")
            loss = losses.sum()
            slopes, *direct = torch.autograd.grad(loss, [outputs, *weights], allow_unused=True)
        if any(part is not None for part in direct):
            raise ValueError("the loss may depend on the weights only through the model's output")
    require_finite_loss(loss.item())
    return loss.detach(), slopes.double()
