"""The number of examples in a batch, where its shapes tell."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from effsharp.curvature.products.batches import Batch, with_rows


def count_examples(batch: Batch, prediction: Any, is_unpacked: bool = False) -> int | None:
    """None if it is open. `is_unpacked` if each item of the inputs is an argument of the model."""
    if batch.examples is not None:
        return batch.examples or None
    by_rows = _by_rows(batch, prediction)
    inputs = _parts(batch.inputs) if is_unpacked else [batch.inputs, *_parts(batch.inputs)]
    items = next(filter(_may_list_examples, inputs), None)
    if items is None or by_rows == (count := len(items)):
        return by_rows
    # The items are examples, or else several inputs that each have a row for every example.
    trees = [batch.inputs, batch.target, prediction]
    lists = {id(x): x for tree in trees for x in (tree, *_parts(tree)) if _is_list(x, count)}
    listed = {id(t) for x in lists.values() if x is items or _is_alike(x) for t in with_rows(x)}
    others = {len(t) for t in with_rows(trees) if id(t) not in listed}
    rows = [len(with_rows(item)[0]) for item in items]
    if others - {count, sum(rows)}:
        return by_rows
    has_labels = any(not with_rows(x) for x in lists.values())
    is_ragged = len(set(rows)) > 1 and (len(lists) > 1 or sum(rows) in others)
    return count if count in others or has_labels or is_ragged else None


def _parts(tree: Any) -> list[Any]:
    if isinstance(tree, Mapping):
        return list(tree.values())
    return list(tree) if _is_list(tree) else []


def _is_list(value: Any, length: int | None = None) -> bool:
    is_sequence = isinstance(value, list | tuple) and not isinstance(value, PackedSequence)
    return is_sequence and length in (None, len(value))


def _is_alike(items: Any) -> bool:
    return len({tuple((t.dtype, t.ndim) for t in with_rows(item)) for item in items}) == 1


def _may_list_examples(value: Any) -> bool:
    return _is_list(value) and _is_alike(value) and bool(with_rows(value))


def _by_rows(batch: Batch, prediction: Any) -> int | None:
    """Inputs need not have a row for each, so the loss's side counts first."""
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
    if _is_list(batch.inputs, rows) and len({(x.dtype, x.shape[1:]) for x in inputs}) == 1:
        return False
    length = first.shape[1] if first.ndim > 1 else 0
    if rows // len(first) in (length, length - 1):  # a language model predicts all but one
        return True
    is_time_major = length == rows and (first.ndim > 2 or not first.is_floating_point())
    return len(set(map(len, inputs))) == 1 and not is_time_major
