"""A batch's pass through the model, and how many examples it holds."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from effsharp.curvature.devices import widened
from effsharp.curvature.errors import require_count
from effsharp.curvature.products.batches import Batch, with_rows
from effsharp.curvature.products.counting import count_examples
from effsharp.curvature.products.layers import recording
from effsharp.curvature.products.loss_calls import LossCall
from effsharp.curvature.products.losses import Loss

Examples = Callable[[Any, Any], int] | None


class Forward:
    """One batch on its way through the model, and the number of its examples."""

    def __init__(
        self, model: nn.Module, loss: Loss, batch: Batch, count: Examples, record: bool
    ) -> None:
        self.model, self.loss_fn, self.batch = model, loss, batch
        stated = None if count is None else count(batch.inputs, batch.target)
        with (
            recording(model) if record else nullcontext() as self.calls,
            time_major_batches(model, batch) as sequences,
        ):
            self.output = batch.forward(model)
        if isinstance(call := self.output, LossCall):
            self.loss_fn = Loss(call.function).times(call.factor, loss.is_sum)
            # Autocast, which has ended by now, would have taken the loss in float32.
            self.output, target = widened(call.prediction, torch.float32), call.target
            target = widened(target, torch.float32) if target.is_floating_point() else target
            self.batch = Batch(batch.inputs, target)
        self.is_time_major = bool(sequences)
        if stated is not None:
            require_count(examples=stated)
        known = stated or batch.examples or max(sequences, default=None)
        prediction = loss.prediction(self.output)
        size = known or count_examples(batch, prediction, batch.is_unpacked_by(model))
        self.size, self.is_counted = int(size or batch.rows), size is not None

    def value(self) -> Tensor:
        return self.loss_fn(self.output, self.batch.target)

    def has_rows_by_example(self, tensor: Tensor, size: int | None = None) -> bool:
        """Whether its rows are the examples, or their tokens one example after the other."""
        size, flattened = size or self.size, tensor.ndim <= 2 and not self.is_time_major
        return len(tensor) == size or (flattened and len(tensor) % size == 0)


def mixed_outputs(batch: Batch, run: Callable[[Batch], Forward]) -> list[Tensor]:
    """The outputs, of those whose shape leaves a doubt, whose rows are not in the examples' order.

    Other inputs for the first half of the examples must leave the second half's rows as they are.
    """
    forward = run(batch)
    size, half = forward.size, forward.size // 2

    def doubtful(passed: Forward) -> list[Tensor]:
        outputs = (
            f for f in with_rows(passed.loss_fn.prediction(passed.output)) if f.requires_grad
        )
        return [f.detach() for f in outputs if f.ndim > 2 or len(f) != size]

    def change(x: Tensor) -> Tensor:
        return torch.cat([x[-half:], x[half:]]) if x is largest else x

    inputs = [x for x in with_rows(batch.inputs) if len(x) == size and x.layout == torch.strided]
    if not (before := doubtful(forward)) or not half or not inputs or not batch.has_rows_for(size):
        return []
    largest = max(inputs, key=Tensor.numel)
    del forward
    try:
        after = doubtful(run(batch.map(change)))
        return [f for f, g in zip(before, after, strict=True) if _is_mixed(f, g, size)]
    except (RuntimeError, ValueError, IndexError):  # the inputs decide the outputs' shapes
        return [f for f in before if f.ndim <= 2]


def _is_mixed(before: Tensor, after: Tensor, size: int) -> bool:
    if len(before) % size:  # it is refused by its shape, if the loss uses it
        return False
    if len(before) != len(after):
        return True
    kept, new = (f[len(f) // size * (size // 2) :].nan_to_num(0, 0, 0) for f in (before, after))
    # A batch that is padded to its longest example may have changed its width.
    return kept.shape == new.shape and bool((kept - new).abs().max() > 1e-4 * kept.abs().max())


@contextmanager
def time_major_batches(model: nn.Module, batch: Batch) -> Iterator[set[int]]:
    """Collects B, where layers without `batch_first` read the inputs as T steps of B sequences."""
    found: set[int] = set()

    def note(_: nn.Module, args: tuple[Any, ...]) -> None:
        if args and isinstance(sequence := args[0], Tensor) and sequence.ndim == 3:
            steps, size = sequence.shape[:2]
            if steps != size and (steps, size) in [
                x.shape[:2] for x in with_rows(batch.inputs)[:1]
            ]:
                found.add(size)

    with ExitStack() as stack:
        for layer in model.modules():
            if isinstance(layer, nn.RNNBase | nn.MultiheadAttention) and not layer.batch_first:
                stack.enter_context(layer.register_forward_pre_hook(note))
        yield found
