"""What SGN and GaussNewton have in common: one metric over all of a model's weights."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from effsharp.curvature.devices import like
from effsharp.curvature.errors import NonFiniteError
from effsharp.curvature.products.batches import Batch
from effsharp.curvature.products.trees import tensors_in
from effsharp.curvature.vectors import Layout, trainable


class WholeModelOptimizer(Optimizer):
    """`_saved` names the attributes that a copy or a pickle keeps."""

    _saved: tuple[str, ...] = ()

    def __init__(self, model: nn.Module, defaults: dict[str, Any]) -> None:
        if not isinstance(model, nn.Module):
            raise TypeError(f"{self._name} takes the model itself, got {type(model).__name__}")
        self._model = model
        super().__init__(Layout(trainable(model)).parameters, defaults)

    def __getstate__(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in ("_model", *self._saved)}
        return own | super().__getstate__()

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        if self.param_groups:
            raise ValueError(
                f"{self._name}'s metric spans all of its weights, so it has one parameter group"
            )
        super().add_param_group(param_group)

    @property
    def _name(self) -> str:
        return type(self).__name__

    def _layout(self, dtype: torch.dtype = torch.float64) -> Layout:
        return Layout(self.param_groups[0]["params"], dtype)

    def _require_trainable(self) -> None:
        if not all(p.requires_grad for p in self.param_groups[0]["params"]):
            raise ValueError(
                f"a weight was frozen after {self._name} was made: make a new optimizer"
            )

    def _require_size(self, saved: int) -> None:
        if saved != (size := self._layout().size):
            raise ValueError(f"the state is of {saved:,} weights, the model has {size:,}")


def checked_batch(x: Any, y: Any) -> Batch:
    if (batch := Batch.of((x, y))).rows == 0:
        raise ValueError("the batch is empty")
    # An infinite input would pass through tanh to a finite loss.
    for name, part in (("inputs", x), ("targets", y)):
        if not all(tensor.isfinite().all() for tensor in tensors_in(part)):
            raise NonFiniteError(f"the {name} of the batch are not finite")
    return batch


@torch.no_grad()
def set_weights(layout: Layout, weights: Tensor) -> None:
    for p, part in zip(layout.parameters, layout.split(weights), strict=True):
        p.copy_(like(part, p))
    torch.clear_autocast_cache()  # it holds casts of the old weights
