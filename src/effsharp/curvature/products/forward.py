"""A batch's pass through the model, and how many examples it holds."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from effsharp.curvature.errors import require_count
from effsharp.curvature.products.batches import Batch, with_rows
from effsharp.curvature.products.layers import recording
from effsharp.curvature.products.losses import Loss, LossFunction

Examples = Callable[[Any, Any], int] | None


@dataclass(frozen=True)
class LossCall:
    """What a model returns that computes its own loss, if that is a built-in one times `factor`."""

    function: LossFunction
    prediction: Tensor
    target: Tensor
    factor: float = 1.0
    is_divided: bool = False
    """Whether a sum is taken to have become a mean, over 1/`factor` items."""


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
            is_mean = call.is_divided and not loss.is_sum
            self.loss_fn = Loss(call.function).times(call.factor, is_mean)
            self.output, self.batch = call.prediction, Batch(batch.inputs, call.target)
        self.is_time_major = bool(sequences)
        if stated is not None:
            require_count(examples=stated)
        known = stated or max(sequences, default=None)
        size = known or count_examples(batch, loss.prediction(self.output))
        self.size, self.is_counted = int(size or batch.rows), size is not None


def count_examples(batch: Batch, prediction: Any) -> int | None:
    """Inputs need not have a row for each, so the loss's side counts first. None if it is open."""
    labels = [] if batch.target is batch.inputs else with_rows(batch.target)
    inputs = [x for x in with_rows(batch.inputs) if all(x is not y for y in labels)] or labels
    given, targets = set(map(len, inputs)), set(map(len, labels))
    outputs = {len(f) for f in with_rows(prediction) if f.requires_grad}
    only_target = targets if len(targets) == 1 else set()
    candidates = (
        targets & outputs or targets & given or only_target or outputs & given or outputs or given
    )
    counts = {len(inputs[0]) if _is_flattened(batch, inputs, n) else n for n in candidates}
    # Such as labels for some nodes of a graph, or all the labels of CTC in one row.
    if len(counts) > 1 or (outputs & given and not counts & (outputs | given)):
        return None
    return counts.pop()


def _is_flattened(batch: Batch, inputs: list[Tensor], rows: int) -> bool:
    """Whether `rows` are the tokens or pixels of examples that have one row each in the inputs."""
    first = inputs[0]
    if not len(first) or rows % len(first) or rows == len(first):
        return False
    is_list = isinstance(batch.inputs, list | tuple) and len(batch.inputs) == rows
    if is_list and len({(x.dtype, x.shape[1:]) for x in inputs}) == 1:  # of examples
        return False
    length = first.shape[1] if first.ndim > 1 else 0
    if rows // len(first) in (length, length - 1):  # a language model predicts all but one
        return True
    is_time_major = length == rows and (first.ndim > 2 or not first.is_floating_point())
    return len(set(map(len, inputs))) == 1 and not is_time_major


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
