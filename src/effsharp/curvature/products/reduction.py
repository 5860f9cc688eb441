"""Measuring whether a loss that is not built in is a mean or a sum, and what a mean is over.

Let a batch B be joined by a reference R. Under a sum, the loss's slopes in their outputs stay as
they were. Under a mean they shrink by D_B/(D_B + D_R) and D_R/(D_B + D_R), which gives the
denominator D_B. Where the loss cannot be called on other rows, as when the model computes it, the
model runs on some examples, and on two copies of them.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
from torch import Tensor

from effsharp.curvature.backward import derivative, filled
from effsharp.curvature.devices import Number, like, read, widened
from effsharp.curvature.products.batches import Batch, with_rows
from effsharp.curvature.products.borrowing.fence import Fence
from effsharp.curvature.products.borrowing.isolation import Isolation
from effsharp.curvature.products.forward import Forward
from effsharp.curvature.products.loss_calls import LossCalls
from effsharp.curvature.products.losses import Loss, Measured
from effsharp.curvature.ranks import Ranks

Run = Callable[[Batch], Forward]
Kind = Literal["mean", "sum", "neither", "unknown"]

_TOLERANCE = 1e-3
# A loss may need its own batch's shapes. These errors are raised on the host.
_MISFITS = RuntimeError, ValueError, IndexError, TypeError, AssertionError
_REMEDY = (
    'Pass reduction="mean" or "sum" to say how batches combine, or a function from a batch\'s '
    "target to the denominator of its mean."
)
_FAULTS = {
    "neither": "the loss is neither a sum nor a mean whose batches can be weighed",
    "unknown": "it could not be measured whether the loss is a mean or a sum",
}


def measure_reduction(
    isolation: Isolation, run: Run, batches: Iterator[Batch], ranks: Ranks, is_all: bool = False
) -> Measured:
    """Of this rank's `batches`, on which `run` calls the model. Use inside `isolation`.

    `is_all` if the loss will meet no batch but this one. Then a sum that is divided by a constant
    of the batch's size is as good as the mean.
    """
    seen = (_Seen(isolation, run, batch) for batch in batches)
    first = next(seen, None)
    reference = first.reference() if first else None
    if ranks.size > 1:
        reference = next(
            filter(None, ranks.gather(reference and [t.cpu() for t in reference])), None
        )
    rows, kinds = [], set[Any]()
    for each in itertools.chain([first], seen) if first else ():
        rows.append((each.row(reference), each.counts))
    numbers: Iterator[Any] = iter(read([number for row in rows for part in row for number in part]))
    table = [
        replace(
            _Row(*itertools.islice(numbers, len(fields))),
            counts=tuple(itertools.islice(numbers, len(counts))),
        )
        for fields, counts in rows
    ]
    if first:
        kinds = {row.kind for row in table}
        kinds = {first.by_reruns()} if "unknown" in kinds else kinds
    found = ranks.gather((kinds, table, first and first.evidence()))
    kinds = set().union(*(kinds for kinds, _, _ in found)) - {None}
    kind: Kind = kinds.pop() if len(kinds) == 1 else "neither" if kinds else "unknown"
    evidence = next((evidence for *_, evidence in found if evidence), _Evidence(False, False))
    everyones = [row for _, rows, _ in found for row in rows]
    if kind == "unknown" and evidence.averages:
        kind = "mean"
    if _depends_on_batch(kind, everyones):
        fault = f"{_FAULTS['neither']}. {_REMEDY}"
        return Measured(fault=fault, has_scale=kind == "mean" or evidence.averages)
    if kind == "sum":
        return Measured(is_sum=not (is_all and evidence.divides_by_size))
    return _as_mean(kind, everyones, table, evidence)


@dataclass(frozen=True)
class _Row:
    """Of a batch. NaN stands for what could not be found."""

    size: float
    own_denominator: float
    """That of the built-in loss of which this is a multiple."""
    factor: float = math.nan
    """The multiple, if that loss is a mean."""
    multiplier: float = math.nan
    class_weights: float = math.nan
    """As `LossCall` has them."""
    copies: float = math.nan
    """Of one example, which make the reference."""
    is_common: float = 0.0
    """Whether that is the example of all batches, or else one of this."""
    of_reference: float = math.nan
    of_batch: float = math.nan
    misfit: float = math.nan
    """How far the slopes are from being multiples of what they were."""
    stretch: float = 1.0
    """What twice the width does to an example's slopes, if this batch has a width of its own."""
    counts: tuple[float, ...] = ()
    """As `LossCalls` has them."""

    @property
    def denominator(self) -> float:
        found = self.copies * (1 / (self.of_reference or math.nan) - 1)
        return next((n for n in (0, self.size) if abs(found - n) < 2e-5 * self.size), found)

    @property
    def kind(self) -> Kind | None:
        """None if the batch adds nothing, as it has no label."""
        if math.isnan(self.of_reference):
            return "unknown"
        is_flat = math.isnan(self.of_batch)
        if self.misfit > _TOLERANCE:
            return "neither"
        if is_flat and abs(self.of_reference - 1) < _TOLERANCE:
            return None
        if max(abs(self.of_reference - 1), abs(self.of_batch - 1)) < _TOLERANCE:
            return "sum"
        is_mean = is_flat or abs(self.of_reference + self.of_batch - 1) < _TOLERANCE
        return "mean" if is_mean else "neither"


@dataclass(frozen=True)
class _Evidence:
    """From the operations that make the loss."""

    averages: bool
    divides_by_size: bool


def _depends_on_batch(kind: Kind, rows: list[_Row]) -> bool:
    """Whether a term is scaled in a way that no test within one batch can show."""
    if not _are_equal(row.class_weights for row in rows):
        return True
    if kind == "sum":
        return not _are_equal(row.multiplier for row in rows)
    if kind == "mean" and all(row.is_common for row in rows):
        return False
    if all(row.own_denominator >= 0 for row in rows):
        return not _are_equal(row.factor for row in rows)
    if any(abs(row.stretch - 1) > _TOLERANCE for row in rows):
        return True  # a mean over positions, or over examples of their own means
    # What was divided by must be a constant, or in step with the examples. A loop over the
    # examples may divide each by its own length.
    rows = [row for row in rows if row.kind == "unknown" and len(row.counts) < row.size]
    return len({len(row.counts) for row in rows}) == 1 and not all(
        _are_equal(column) or _are_equal(n / row.size for n, row in zip(column, rows, strict=True))
        for column in zip(*(row.counts for row in rows), strict=True)
    )


def _are_equal(numbers: Iterable[float]) -> bool:
    known = [number for number in numbers if math.isfinite(number)]
    return all(math.isclose(number, known[0], rel_tol=1e-5) for number in known)


def _as_mean(kind: Kind, everyones: list[_Row], own: list[_Row], evidence: _Evidence) -> Measured:
    is_built_in = all(row.own_denominator >= 0 for row in everyones)
    is_one_mean = all(math.isfinite(row.factor) for row in everyones)  # as a contrastive loss is
    if is_built_in and (kind == "mean" or is_one_mean) and _are_equal(r.factor for r in everyones):
        return Measured(denominators=tuple(row.own_denominator for row in own))
    if kind == "mean" and all(row.is_common and row.denominator >= 0 for row in everyones):
        return Measured(denominators=tuple(row.denominator for row in own))
    if kind == "mean" and not any(abs(row.denominator - row.size) > 0 for row in everyones):
        return Measured()
    fault = f"{_FAULTS['unknown' if kind == 'unknown' else 'neither']}. {_REMEDY}"
    return Measured(fault=fault, has_scale=kind == "mean" or evidence.averages)


class _Seen:
    """A batch's pass, and its loss on other rows."""

    def __init__(self, isolation: Isolation, run: Run, batch: Batch) -> None:
        self._isolation, self._run, self._batch = isolation, run, batch
        self._calls = LossCalls()
        with isolation.watching(Fence(), self._calls):
            forward = run(batch)
            self._value = (value := forward.value()).detach()
        self._loss, self._size = forward.loss_fn, forward.size
        self._may_be_cut = forward.is_counted and batch.may_be_cut(forward.size)
        call, self._calls.found = self._calls.found.get(value), {}
        self.has_own_denominator = call is not None and not forward.loss_fn.builtin
        self.counts, self._own = self._calls.counts, list[Number]([math.nan] * 4)
        if call is not None and self.has_own_denominator:
            factor = math.nan if (loss := Loss(call.function)).is_sum else call.factor
            denominator = loss.times(call.factor, False).denominator(call.target, 0)
            self._own = [denominator, factor, call.multiplier, call.class_weights]
        pair = Batch(forward.output, forward.batch.target)
        rows = list(dict.fromkeys(with_rows([pair.inputs, pair.target])))
        outputs = [f for f in with_rows(pair.inputs) if f.requires_grad]
        is_by_example = all(map(forward.has_rows_by_example, outputs)) and forward.is_counted
        self.has_rows = bool(outputs) and is_by_example and not forward.loss_fn.builtin
        self._is_output = [any(t is f for f in outputs) for t in rows if len(t) % self._size == 0]
        detached = {t: t.detach() for t in rows}
        self._pair = pair.map(lambda t: detached[t] if t in detached else t.detach())
        self._rows = self._given = [detached[t] for t in rows if len(t) % self._size == 0]

    def evidence(self) -> _Evidence:
        shares = [divisor / self._size for divisor in read(self._calls.divisors)]
        is_multiple = any(s > 0.5 and abs(s - round(s)) < 1e-6 * s for s in shares if s < math.inf)
        averages = self._calls.has_mean or any(share > 0.5 for share in shares if self._size > 4)
        return _Evidence(averages or is_multiple, is_multiple and self._size > 2)

    def reference(self) -> list[Tensor] | None:
        """The rows of an example in which the loss has a slope, if it has one that repeats."""
        with suppress(*_MISFITS), self._isolation.watching(Fence()):
            for rows in (self._rows, self._mismatched()) if self.has_rows else ():
                slopes, again = self._slopes(rows), self._slopes(rows)
                largest, change = read([slopes.abs().max(), (slopes - again).abs().max()])
                if change > _TOLERANCE * largest:
                    break
                if largest > 0:
                    self._rows = rows
                    return self._steepest(rows, slopes)
        return None

    def row(self, common: list[Tensor] | None) -> list[Number]:
        """The fields of a `_Row`."""
        start: list[Number] = [self._size, *self._own]
        if common is None or not self.has_rows:
            return start
        shapes = [(len(t) // self._size, *t.shape[1:]) for t in self._rows]
        is_common, copies = [t.shape for t in common] == shapes, max(2, self._size // 8)
        try:
            with self._isolation.watching(fence := Fence()):
                alone = self._slopes(self._rows)
                example = common if is_common else self._steepest(self._rows, alone)
                pairs = zip(example, self._rows, strict=True)
                reference = [torch.cat([like(t, own)] * copies) for t, own in pairs]
                joined = list(map(torch.cat, zip(reference, self._rows, strict=True)))
                both = self._slopes(joined, copies + self._size).split([copies, self._size])
                before = self._slopes(reference, copies), alone
                stretch = 1.0 if is_common else self._stretch(example, common)
        except torch.OutOfMemoryError:
            raise
        except _MISFITS:
            return start
        ratios = [(b * a).sum() / (a * a).sum() for a, b in zip(before, both, strict=True)]
        parts = zip(ratios, before, both, strict=True)
        misfit = sum(((b - r * a).norm() / b.norm()).nan_to_num(0) for r, a, b in parts)
        for breach in fence.breaches.values():
            ratios[0] = ratios[0].masked_fill(breach, math.nan)
        return [*start, copies, is_common, *ratios, misfit, stretch]

    def by_reruns(self) -> Kind:
        if not self._may_be_cut:
            return "sum" if self._is_plain_sum() else "unknown"
        half = (self._size + 1) // 2
        try:
            with self._isolation.watching(fence := Fence()):
                once = self._rerun(0, half)
                twice = self._rerun(0, half, copies=2)
                if self._loss.builtin or self.has_own_denominator:
                    ratio, *weights = read([2 * twice[1] / once[1], once[2], twice[2]])
                    if _are_equal(weights):
                        return _by_ratio(ratio, _TOLERANCE)
                again = self._rerun(0, half)[0]
                rest = self._rerun(half, self._size)[0] if self._size > half else 0.0
            numbers = [once[0], twice[0], again, rest, self._value, *fence.breaches.values()]
            one, two, repeated, other, whole, *breaches = read(numbers)
        except torch.OutOfMemoryError:
            raise
        except _MISFITS:
            return "unknown"
        if any(breaches) or not 0 < abs(one) < math.inf:
            return "unknown"
        if abs(repeated - one) > 1e-6 * abs(one):  # as under dropout
            kind = _by_ratio(two / one, 0.3)
            return "unknown" if kind == "neither" or self.evidence().averages else kind
        share = half / self._size
        parts = {"mean": share * one + (1 - share) * other, "sum": one + other}
        kind = _by_ratio(two / one, _TOLERANCE)
        return kind if abs(parts.get(kind, math.inf) - whole) <= 1e-4 * abs(whole) else "neither"

    def _is_plain_sum(self) -> bool:
        return (self._loss.builtin or self.has_own_denominator) and not self.evidence().averages

    def _rerun(self, start: int, stop: int, copies: int = 1) -> tuple[Tensor, Number, Number]:
        """The loss on these examples, and a built-in one's multiplier and class weights."""
        device = with_rows([self._batch.inputs, self._batch.target])[0].device
        batch = self._batch.select(torch.arange(start, stop, device=device).repeat(copies))
        with self._isolation.watching(calls := LossCalls()):
            value = self._run(batch).value()
        if (call := calls.found.get(value)) is None:
            return value.detach(), math.nan, math.nan
        return value.detach(), call.multiplier, call.class_weights

    def _stretch(self, example: Sequence[Tensor], common: Sequence[Tensor]) -> Tensor:
        """Two copies of it, so that a loss that needs several examples has them."""
        wider = [
            t.repeat([1 + (a != b) for a, b in zip(t.shape, other.shape, strict=True)])
            for t, other in zip(example, common, strict=True)
        ]
        wide, narrow = (self._slopes([torch.cat([t, t]) for t in e], 2) for e in (wider, example))
        return wide.abs().max() / narrow.abs().max()

    def _slopes(self, rows: Sequence[Tensor], examples: int | None = None) -> Tensor:
        """In the outputs, with a row for each example."""
        own = [
            widened(t, torch.float32).clone().requires_grad_() if is_output else t
            for t, is_output in zip(rows, self._is_output, strict=True)
        ]
        given = dict(zip(self._given, own, strict=True))
        pair = self._pair.map(lambda t: given.get(t, t).clone())  # which the loss may change
        leaves = list(itertools.compress(own, self._is_output))
        slopes = filled(derivative(self._loss(pair.inputs, pair.target), leaves), leaves)
        return torch.cat([slope.reshape(examples or self._size, -1) for slope in slopes], dim=1)

    def _steepest(self, rows: Sequence[Tensor], slopes: Tensor) -> list[Tensor]:
        index = slopes.norm(dim=1).argmax()[None]
        return [t.unflatten(0, (self._size, -1))[index.to(t.device)][0] for t in rows]

    def _mismatched(self) -> list[Tensor]:
        """Each output with another example's target, as a perfect fit has no slope."""
        pairs = zip(self._rows, self._is_output, strict=True)
        return [t.roll(len(t) // self._size, 0) if is_output else t for t, is_output in pairs]


def _by_ratio(ratio: float, tolerance: float) -> Kind:
    """Of the loss on two copies of some examples to that on one."""
    kinds: dict[Kind, float] = {"mean": 1, "sum": 2}
    found = (kind for kind, right in kinds.items() if abs(ratio / right - 1) < tolerance)
    return next(found, "neither" if math.isfinite(ratio) else "unknown")
