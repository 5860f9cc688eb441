"""What the optimizers that run the model themselves have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from effsharp.curvature.products.batches import Batch
from effsharp.curvature.products.borrowing.kernels import without_autocast
from effsharp.curvature.products.losses import Loss, Measured
from effsharp.curvature.products.passes import Passes
from effsharp.curvature.products.trees import map_tensors
from effsharp.curvature.vectors import trainable


@contextmanager
def in_own_precision(model: nn.Module, x: Any, y: Any) -> Iterator[tuple[Any, Any]]:
    """Sets autocast aside, whose rounding would swamp a curvature. Gives the batch to use then."""
    weight = trainable(model)[0]
    is_on = torch.is_autocast_enabled(weight.device.type)

    def cast(tensor: Tensor) -> Tensor:
        return tensor.to(weight.dtype) if is_on and tensor.is_floating_point() else tensor

    try:
        with without_autocast(weight.device):
            yield map_tensors(cast, (x, y)) if is_on else (x, y)
    finally:
        torch.clear_autocast_cache()  # it holds casts of the old weights


def settle_reduction(model: nn.Module, loss: Loss, batch: Batch, what: str | None = None) -> None:
    """Measure whether `loss` is a mean or a sum. If `what` depends on it, that must be found."""
    if loss.is_open:
        loss.settle(Measured(Passes(model, loss.function, [batch]).is_sum(what)))
