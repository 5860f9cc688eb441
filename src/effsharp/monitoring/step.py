"""A trainer's step from a batch to its loss, as a model."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer

from effsharp.curvature.preconditioners.of_optimizers import as_optimizers
from effsharp.curvature.products.batches import Batch
from effsharp.curvature.products.loss_calls import LossCall, LossCalls
from effsharp.curvature.products.losses import Reduction

_REMEDY = (
    "effsharp's monitor ran the training step on its probe. probe_data= takes batches as the "
    "loader gives them, and loss_fn= replaces the step."
)


class Step(nn.Module):
    """`compute(batch)` gives the loss of `module`, and so does this model.

    Where the loss is a multiple of one built-in loss, such as a cross-entropy, it gives that call
    instead. Then the denominator is known, and G, as they are for a loss that stands by itself.
    `mean_over` counts what any other mean is over, if that is not the examples.
    """

    def __init__(
        self,
        module: nn.Module,
        compute: Callable[[Any], Tensor],
        others: Iterable[Any],
        mean_over: Reduction = None,
    ) -> None:
        super().__init__()
        self.module, self._compute, self.mean_over = module, compute, mean_over
        self.protect(others)

    def protect(self, others: Iterable[Any]) -> None:
        """These, such as the trainer, are taken for part of the model, and so left as they were."""
        self._states = [vars(other) for other in others if other is not None]

    def forward(self, batch: Any) -> Tensor | LossCall:
        try:
            with LossCalls() as calls:
                loss = self.loss(batch)
        except Exception as error:
            error.add_note(_REMEDY)
            raise
        return calls.found.get(loss, loss)

    def loss(self, batch: Any) -> Tensor:
        held = (value for state in (*self._states, vars(self.module)) for value in state.values())
        with ExitStack() as stack:
            for optimizer in (value for value in held if isinstance(value, Optimizer)):
                stack.enter_context(as_optimizers(optimizer)[0].register_step_pre_hook(_refuse))
            loss = self._compute(batch)
        if not isinstance(loss, Tensor):
            raise TypeError(f"the training step must give a loss, got {loss!r}")
        return loss


class PlainStep(Step):
    """Always gives the loss itself."""

    def forward(self, batch: Any) -> Tensor:
        return self.loss(batch)


def as_input(batch: Any, examples: int | None = None) -> Batch:
    """A trainer's batch, for a `Step`."""
    return Batch((batch,), batch, examples)


def given_loss(loss: Tensor, _: Any) -> Tensor:
    """The `loss_fn` of a `Step`."""
    return loss


def _refuse(optimizer: Optimizer, *_: object) -> None:
    raise ValueError(
        f"the training step cannot be repeated, as it steps {type(optimizer).__name__}"
    )
