"""The loss on the probe, by forward passes alone, at whatever weights the model has."""

import math
from collections.abc import Callable, Generator, Iterable
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.graph import saved_tensors_hooks

from effsharp.curvature.devices import Number
from effsharp.curvature.errors import NonFiniteError
from effsharp.curvature.products.batches import Batch, unwrapped
from effsharp.curvature.products.borrowing.fence import Fence
from effsharp.curvature.products.borrowing.isolation import Isolation
from effsharp.curvature.products.borrowing.parallel import refusing_collectives
from effsharp.curvature.products.borrowing.shards import ShardedLayout, layout_of
from effsharp.curvature.products.census import Census
from effsharp.curvature.products.forward import Examples, Forward
from effsharp.curvature.products.frozen import frozen_batches, resident
from effsharp.curvature.products.inspection import CutFinder
from effsharp.curvature.products.losses import Loss, LossFunction, Measured, Reduction
from effsharp.curvature.products.reduction import measure_reduction
from effsharp.curvature.progress import Progress
from effsharp.curvature.ranks import ALONE, Ranks
from effsharp.curvature.supervision import Need, Unprepared
from effsharp.monitoring.step import Step

Hooks = dict[nn.Module, Callable[[nn.Module, Any, Any], Any]]
Sums = Callable[[], list[Number]]


@dataclass
class Probe:
    """Every pass draws the same random numbers. Use inside `ranks.together()`.

    If it `is_exact`, passes are in float32 at least. Otherwise they run as those of training do.
    """

    model: nn.Module
    loss_fn: LossFunction
    data: Iterable[Any]
    reduction: Reduction | Measured = None
    seed: int = 0
    examples: Examples = None
    ranks: Ranks = ALONE
    is_exact: bool = True
    samples: int = field(default=0, init=False)
    is_counted: bool = field(default=True, init=False)
    """Otherwise `samples` and `sizes` are only the numbers of some tensors' rows."""
    terms: float = field(default=math.inf, init=False)
    """What the loss is a mean or a sum over, such as tokens."""
    sizes: list[int] = field(default_factory=list, init=False)
    """Of this rank's batches."""
    _needs: set[Need] = field(default_factory=set, init=False)
    _keeps_graphs: bool = field(default=False, init=False)
    _resident: list[Batch] | None = field(default=None, init=False)

    @property
    def network(self) -> nn.Module:
        """The module whose names the user knows."""
        return self.model.module if isinstance(self.model, Step) else unwrapped(self.model)

    @property
    def device(self) -> torch.device:
        return next(p for p in self.model.parameters() if p.requires_grad).device

    @property
    def reduction_of_parts(self) -> Reduction | Measured:
        """For other batches than its own."""
        is_measured = isinstance(reduction := self.reduction, Measured)
        return replace(reduction, denominators=()) if is_measured else reduction  # type: ignore[type-var]

    def batches(self) -> list[Batch]:
        with (isolation := self.isolation()):
            return list(self._stream(isolation))

    def release(self) -> None:
        """Free the copy of the data that a row's passes have shared."""
        self._resident = None

    def isolation(self) -> Isolation:
        layout = layout_of(self.model, self._dtype, self.ranks)
        shards = layout if isinstance(layout, ShardedLayout) else None
        roots = self.model, self.loss_fn
        return Isolation(roots, layout.device, self._dtype, self._needs, shards, self.is_exact)

    def measure(
        self,
        hooks: Callable[[], Hooks] = dict,
        is_first: bool = False,
        swaps: bool = False,
        sums: Sums = list,
    ) -> tuple[float, list[float]]:
        """The loss with these forward hooks, and this rank's `sums` after it, for one wait.

        A row's first pass finds out what the model needs. `swaps` moves each example to another's
        place, and so under its dropout masks.
        """
        own: Any
        with (isolation := self.isolation()):  # in which a rank serves its shard to the others
            try:
                with refusing_collectives() if is_first else nullcontext():
                    own, found = self._pass(isolation, hooks(), is_first, swaps, sums)
            except Unprepared as unprepared:
                own = unprepared.need
            except Exception as error:
                is_final = self._keeps_graphs or isinstance(error, NonFiniteError)
                if (is_first and is_final) or isinstance(error, torch.OutOfMemoryError):
                    raise
                # The model differentiates its output, or needs autocast. Or else it refuses weights
                # or activations that we have changed, as a distribution refuses a scale of 0.
                own = "graphs" if is_first else "refuses"
            parts = self.ranks.gather(own)
        if needs := {part for part in parts if isinstance(part, str)}:
            if "refuses" in needs:
                return math.nan, []
            if "graphs" in needs:
                self._keeps_graphs = self.is_exact = True
            self._needs |= needs - {"graphs"}  # type: ignore[arg-type]
            return self.measure(hooks, is_first, swaps, sums)
        return self._total(own, parts), found

    @property
    def _dtype(self) -> torch.dtype:
        if self.is_exact:
            return torch.float32
        dtypes = {p.dtype for p in self.model.parameters() if p.is_floating_point()}
        return min([torch.float32, *dtypes], key=lambda dtype: dtype.itemsize)

    def _stream(self, isolation: Isolation) -> Generator[Batch, None, None]:
        return frozen_batches(self._resident or self.data, isolation, self.seed, self.ranks.rank)

    def _forward(self, isolation: Isolation, batch: Batch) -> Forward:
        isolation.lend_state()
        own = isolation.spared(batch.copy(self.device, self._dtype))
        with self._without_graph():
            loss = Loss(self.loss_fn, self.reduction)
            return Forward(self.model, loss, own, self.examples, record=False)

    def _without_graph(self) -> AbstractContextManager[None]:
        """Not no_grad, under which a model may take other paths than in training."""
        return nullcontext() if self._keeps_graphs else saved_tensors_hooks(_nothing, _discarded)

    def _pass(
        self, isolation: Isolation, hooks: Hooks, is_first: bool, swaps: bool, sums: Sums
    ) -> tuple[Census, list[float]]:
        census, fence = Census(0.0), Fence()
        if is_first and self._resident is None:
            self._resident = resident(self._stream(isolation), self.device)
        with ExitStack() as stack, Progress("The probe's loss", "batches") as progress:
            for layer, hook in hooks.items():
                stack.enter_context(layer.register_forward_hook(hook))
            stack.enter_context(isolation.watching(fence))
            if is_first and isolation.guarded:
                stack.enter_context(
                    isolation.watching(CutFinder(census.suspects, isolation.guarded))
                )
            for index, batch in enumerate(stack.enter_context(closing(self._stream(isolation)))):
                if is_first:
                    census.look_for_nan("inputs", batch.inputs, index)
                forward = self._forward(isolation, batch.map(_rolled) if swaps else batch)
                with self._without_graph():
                    census.values.append(forward.value().detach() if census.count(forward) else 0.0)
                progress.advance()
        return census, census.settle(fence, sums())

    def _total(self, own: Census, parts: list[Census]) -> float:
        if Loss(self.loss_fn, self.reduction).is_open and any(part.sizes for part in parts):
            self._measure_reduction()
        if isinstance(self.reduction, Measured):
            if len(self.reduction.denominators) == len(own.sizes):
                own.denominators = list(self.reduction.denominators)
            parts = self.ranks.gather(own)
        whole = Census.joined(parts)
        if not (total := sum(whole.denominators)) > 0:
            raise ValueError("the probe is empty, or every target in it is ignored")
        self.samples, self.sizes, self.is_counted = sum(whole.sizes), own.sizes, whole.is_counted
        self.terms, is_sum = total, Loss(self.loss_fn, self.reduction).is_sum
        return sum(whole.terms(whole.weights(total, is_sum)))

    def _measure_reduction(self) -> None:
        """Training takes the mean of its batches' losses, also where they are of neither kind."""
        with (isolation := self.isolation()), closing(self._stream(isolation)) as batches:
            run = partial(self._forward, isolation)
            self.reduction = found = measure_reduction(isolation, run, batches, self.ranks)
        if isinstance(self.model, Step) and not found.is_sum:
            self.reduction = self.model.mean_over or found


def _rolled(tensor: Tensor) -> Tensor:
    """By half of its first axis that has several entries."""
    axes = [axis for axis, size in enumerate(tensor.shape) if size > 1]
    return tensor.roll(tensor.shape[axes[0]] // 2, axes[0]) if axes else tensor


def _nothing(_: Tensor) -> None:
    pass


def _discarded(_: None) -> Tensor:
    raise RuntimeError("this pass has kept no graph")
