"""A loss on all the data, as one fixed function of the trainable parameters."""

import copy
import itertools
import math
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, nullcontext, suppress
from dataclasses import replace
from typing import Any, Literal, Self

import torch
from torch import Tensor, nn
from torch.jit import ScriptModule

from effsharp.curvature.devices import Number, read, widest_dtype
from effsharp.curvature.errors import NonFiniteError, require_finite_loss
from effsharp.curvature.memory import require_memory
from effsharp.curvature.products.batches import Batch, Data, as_batches, may_be_one_pair
from effsharp.curvature.products.borrowing.fence import Fence
from effsharp.curvature.products.borrowing.holdings import State, restore
from effsharp.curvature.products.borrowing.isolation import Isolation
from effsharp.curvature.products.borrowing.parallel import refusing_collectives
from effsharp.curvature.products.borrowing.shards import ShardedLayout, layout_of
from effsharp.curvature.products.census import Census
from effsharp.curvature.products.forward import Examples, Forward, mixed_outputs
from effsharp.curvature.products.frozen import frozen_batches, resident
from effsharp.curvature.products.graph import Graph
from effsharp.curvature.products.inspection import CutFinder
from effsharp.curvature.products.layers import batch_statistics_layer
from effsharp.curvature.products.losses import Loss, LossFunction, Measured, Reduction
from effsharp.curvature.products.reduction import measure_reduction
from effsharp.curvature.products.repeats import Repeats
from effsharp.curvature.ranks import ALONE, Ranks
from effsharp.curvature.shares import layers_of
from effsharp.curvature.supervision import Need, Unprepared
from effsharp.curvature.vectors import norm

Matrix = Literal["hessian", "gauss_newton", "empirical_fisher"]
MATRICES = ("hessian", "gauss_newton", "empirical_fisher")


class EmptyLossError(ValueError):
    """No example of the data has a label."""


class Passes:
    """What `loss_fn` would give on all of `data` as one batch, and autograd's products of it.

    A single batch keeps its graph, so a product costs one backward pass. Several batches are
    streamed, one graph at a time, under the same random numbers on every pass.

    With several `ranks`, `data` is this one's shard. All call the same methods, inside
    `ranks.together()`, and get the values of the whole. `sizes` and `graphs` are this rank's.
    """

    def __init__(
        self,
        model: nn.Module,
        loss_fn: LossFunction,
        data: Data,
        reduction: Reduction | Measured = None,
        seed: int = 0,
        dtype: torch.dtype = torch.float32,
        examples: Examples = None,
        ranks: Ranks = ALONE,
    ) -> None:
        if not isinstance(model, nn.Module):
            raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")
        if not (examples is None or callable(examples)):
            raise TypeError(f"examples must be a function of (inputs, target), got {examples!r}")
        self.model, self.seed, self._count = model, seed, examples
        self.loss = Loss(loss_fn, reduction)
        self._measured = reduction if isinstance(reduction, Measured) else None
        self.ranks, self.layout = ranks, layout_of(model, dtype, ranks)
        self.layers = layers_of(model)
        self._require_one_model()
        self._weights: list[float] = []
        self._kept: Graph | None = None
        self.difference_step: float | None = None
        self._needs, self._kept_state, self._kept_at = set[Need](), State(), 0
        self._faults: dict[Matrix, str | None] = {"hessian": None}
        self._set_precision(dtype)
        with self.isolation if isinstance(data, Iterator) else nullcontext():  # which may draw
            self.data = as_batches(data)
        try:
            self._take_census()
        except (TypeError, ValueError, RuntimeError, IndexError) as error:
            if may_be_one_pair(self.data):
                hint = "The data was read as two batches. If it is one, pass [(x, y)]."
                error.args = (f"{str(error).rstrip('.')}. {hint}",)
            raise

    def value(self) -> float:
        return self._value

    @property
    def loss_rounding(self) -> float:
        return self._eps * self._size

    @property
    def known_samples(self) -> int | None:
        """`samples`, unless that is only the number of some tensors' rows."""
        return self.samples if self._census.is_counted else None

    def product(self, matrix: Matrix, vector: Tensor) -> Tensor:
        self.require_matrix(matrix)
        with self.isolation, self.layout.along(self.layout.cast(vector)) as (vector,):
            return self.summed(lambda graph: getattr(graph, matrix)(vector))

    def summed(self, term: Callable[[Graph], Tensor]) -> Tensor:
        """Over every rank's graphs, of which one is alive at a time. Use inside `isolation`."""
        return self.layout.summed(map(term, self.graphs()))

    def graphs(self, record: bool = False) -> Generator[Graph, None, None]:
        """The graph of each batch, with its layers' calls if `record`. Use inside `isolation`."""
        if len(self._weights) == 1 and self._weights[0]:
            is_spoilt = self._kept_at != self.isolation.undone
            if self._kept is None or is_spoilt or (record and self._kept.calls is None):
                self._kept = None
                (self._kept,) = self._checked_graphs(record)
            if not self.loss.builtin:  # it may read what the pass has left on the model
                restore(self._kept_state)
            yield self._kept
        else:
            yield from self._checked_graphs(record)

    def release(self) -> None:
        """Free the graph that is kept. The next product builds it again."""
        self._kept = None

    def weighted_batches(self) -> Iterator[tuple[Batch, float]]:
        """One pass, with each batch's share of the loss. That is 0 if it has no label."""
        return zip(
            self.batches(), itertools.chain(self._weights, itertools.repeat(1.0)), strict=False
        )

    def forward(self, batch: Batch, record: bool = False) -> Forward:
        self.isolation.lend_state()
        own = self.isolation.spared(batch.copy(self.layout.device, self._least_dtype))
        return Forward(self.model, self.loss, own, self._count, record)

    def graph(self, batch: Batch, weight: float, record: bool = False) -> Graph:
        """At the weights that the model has now."""
        return self._graph(self.forward(batch, record), weight, self.samples)

    def batches(self) -> Generator[Batch, None, None]:
        """One pass over the data, the same every time. Use inside `isolation`."""
        return frozen_batches(self.data, self.isolation, self.seed, self.ranks.rank)

    def twin(self) -> "Passes":
        """The same function with no graph kept, and without whatever a subclass adds."""
        twin = Passes.__new__(Passes)
        vars(twin).update(vars(self), _kept=None)
        return twin

    def on(self, batches: list[Batch], seed: int) -> Self:
        """The same loss on other data, such as a sample of this."""
        other = copy.copy(self)
        other.data, other.seed = batches, seed
        other._measured = self._measured and replace(self._measured, denominators=())
        other._take_census()
        return other

    def in_float64(self) -> "Passes | None":
        """Likewise in float64, or None if the model has no such form or no room for it."""
        twin, losses = self.twin(), None
        failures = RuntimeError, TypeError, AssertionError, MemoryError
        with suppress(*failures):
            # A product holds about eight vectors beside its graph.
            wide = self.layout.widened(torch.float64)
            require_memory(8 * 8 * wide.size, wide.device, "float64", "")
            twin._set_precision(torch.float64)
        if not all(self.ranks.each(twin.isolation is not self.isolation)):
            return None
        with twin.isolation:
            with suppress(*failures):
                losses = [twin.graph(b, w).loss.detach() for b, w in twin.weighted_batches() if w]
            own = math.nan if losses is None else sum(read(losses))
            twin._value = self.ranks.sum(own)
        precisions = [torch.float64, *(loss.dtype for loss in losses or ())]
        twin._eps = max(self.ranks.each(max(map(_eps, precisions))))
        twin._expect(own)
        # Otherwise it has failed, or drawn other noise.
        return twin if math.isclose(twin._value, self._value, rel_tol=1e-3, abs_tol=1e-5) else None

    def is_sum(self, what: str | None = None) -> bool:
        """Measured if need be. With `what`, which depends on it, there must be an answer."""
        if self.loss.is_open:
            self._measure_reduction(is_all=True)
        if what and self._measured and not self._measured.has_scale:
            raise ValueError(f"{what} is scaled as the loss is, but {self._measured.fault}")
        return self.loss.is_sum

    def require_matrix(self, matrix: Matrix) -> None:
        if matrix == "empirical_fisher" and matrix not in self._faults:
            self.require_count("the empirical Fisher", needs_rows=True)
            self.is_sum("the empirical Fisher")
        if fault := self.fault_of(matrix):
            raise ValueError(fault)

    def fault_of(self, matrix: Matrix) -> str | None:
        """Why the loss has no such matrix, if it has none."""
        if matrix not in self._faults:
            fault = None
            with self.isolation, closing(self.graphs()) as graphs:
                for graph in itertools.islice(graphs, 1):
                    try:
                        graph.require_function_of_outputs(needs_metric=matrix == "gauss_newton")
                    except NonFiniteError:
                        raise
                    except ValueError as error:
                        fault = str(error)
                self._faults[matrix] = next(filter(None, self.ranks.gather(fault)), None)
        return self._faults[matrix]

    def require_count(self, what: str, needs_rows: bool = False) -> None:
        if self._census.is_counted and (needs_rows or self._count is None):
            for output in self._mixed_outputs(needs_rows):
                raise ValueError(
                    f"{what} needs to tell the examples apart, but the rows of an output of shape "
                    f"{tuple(output.shape)} do not follow them. Put the batch dimension first, and "
                    f"pad each example to one length{'' if needs_rows else '; or pass examples='}."
                )
        if not self._census.is_counted:
            raise ValueError(
                f"{what} depends on the number of examples, and the batch dimensions of the "
                "inputs, outputs and targets do not tell it. Pass examples=, a function that gives "
                "it from a batch's inputs and target."
            )

    def require_any_cut(self) -> None:
        """Refuse a loss that depends on how the data is shared among the ranks."""
        if len(self._census.sizes) > 1:
            self._require_no_batch_statistics()

    def _mixed_outputs(self, with_flattened: bool) -> list[Tensor]:
        """Time may come first, and flattened tokens may be packed or in another order."""

        def run(batch: Batch) -> Forward:
            with self.isolation.same_draws(), self.isolation.watching(fence := Fence()):
                forward = self.forward(batch)
            fence.require_clear()
            return forward

        if not (self._census.has_sequences or (with_flattened and self._census.has_flattened)):
            return []
        with self.isolation, closing(self.batches()) as batches:
            if batch_statistics_layer(self.model) is not None:  # which mixes them anyway
                return []
            mixed = [f for batch in itertools.islice(batches, 1) for f in mixed_outputs(batch, run)]
            self.ranks.wait()
        return [f for f in mixed if with_flattened or f.ndim > 2]

    def _set_precision(self, dtype: torch.dtype) -> None:
        self.layout, self._least_dtype = self.layout.widened(dtype), dtype
        shards = self.layout if isinstance(self.layout, ShardedLayout) else None
        roots = self.model, self.loss.function
        self.isolation = Isolation(roots, self.layout.device, dtype, self._needs, shards)
        self._kept = None

    def _graph(self, forward: Forward, weight: float, examples: int | None) -> Graph:
        graph = Graph(
            forward,
            self.layout,
            weight=weight,
            examples=examples,
            difference_step=self.difference_step,
        )
        self._kept_state = [] if self.loss.builtin else self.isolation.state()
        self._kept_at = self.isolation.undone
        return graph

    def _expect(self, own_value: float) -> None:
        self._repeats = Repeats(own_value, 100 * self.loss_rounding + (100 * self._eps) ** 2)

    def _checked_graphs(self, record: bool) -> Iterator[Graph]:
        total: Number = 0.0
        for batch, weight in self.weighted_batches():
            if weight:
                loss = (graph := self.graph(batch, weight, record)).loss.detach()
                total += graph.value if loss.is_cpu else loss.to(widest_dtype(loss.device))
                yield graph
                del graph
        self._repeats.note(total, self.isolation)

    def _require_one_model(self) -> None:
        self.ranks.require_same(seed=self.seed, **{"the number of weights": self.layout.dimension})
        if self.ranks.size > 1 and not self.layout.is_sharded:
            sizes = self.ranks.each(sum(norm(p.detach().ravel()) for p in self.layout.parameters))
            if max(sizes) - min(sizes) > 1e-6 * max(sizes):
                raise ValueError("the ranks of group hold different weights")

    def _take_census(self) -> None:
        """One forward pass, which counts the examples, weighs the batches and finds suspects."""
        (own, parts), is_given = self._censuses(), self._measured is not None
        if (is_several := sum(len(part.sizes) for part in parts) > 1) and self.loss.is_open:
            self._kept = None
            if fault := self._measure_reduction().fault:
                raise ValueError(f"the data is in several batches, but {fault}")
        if is_weighed := bool(known := self._measured.denominators if self._measured else ()):
            own.denominators = list(known)
        if self._measured:
            parts = self.ranks.gather(own)
        self._census = whole = Census.joined(parts)
        self.sizes, self.samples, self._eps = own.sizes, sum(whole.sizes), whole.eps
        self.first_example = sum(sum(part.sizes) for part in parts[: self.ranks.rank])
        self.suspects = whole.suspects
        if not whole.sizes:
            raise ValueError("the data is empty")
        if (total := sum(whole.denominators)) <= 0:
            raise EmptyLossError("the loss is empty: every target is ignored or has zero weight")
        if len(whole.losses) > 1:
            raise ValueError("the batches have different kinds of loss")
        self._weights = own.weights(total, self.loss.is_sum)
        for index, term in enumerate(own_terms := own.terms(self._weights)):
            if not math.isfinite(term):  # otherwise NaN may mark a missing label
                own.require_numbers("targets", index)
                require_finite_loss(term)
        terms = whole.terms(whole.weights(total, self.loss.is_sum))
        self._value, self._size = sum(terms), sum(map(abs, terms))
        self._expect(sum(own_terms))
        if not is_several:
            return
        self._kept = None
        if self.loss.is_sum and whole.has_penalty:
            raise ValueError(
                "a summed loss with a penalty on the weights would count the penalty once for "
                "each batch. Pass one batch, or take the mean over examples."
            )
        if self.loss.counts_examples and not (any(self.ranks.each(is_weighed)) or is_given):
            self.require_count("a mean over several batches")

    def _censuses(self) -> tuple[Census, list[Census]]:
        """This rank's and everyone's, in an isolation that has all that the model needs."""
        while True:
            own: Any
            with self.isolation:
                try:
                    with refusing_collectives():
                        self.data = resident(self.batches(), self.layout.device) or self.data
                        own = self._own_census()
                except Unprepared as unprepared:
                    own = unprepared.need
                parts = self.ranks.gather(own)
            needs: set[Any] = {part for part in parts if isinstance(part, str)}
            if not needs:
                return own, parts
            self._needs |= needs
            self._set_precision(self._least_dtype)

    def _own_census(self) -> Census:
        census, self._kept, fence = Census(_eps(self.layout.dtype)), None, Fence()
        # TorchScript hides from the census what it detaches.
        census.suspects.has_cut = any(isinstance(m, ScriptModule) for m in self.model.modules())
        with closing(self.batches()) as batches:
            for index, batch in enumerate(batches):
                census.look_for_nan("inputs", batch.inputs, index)
                census.look_for_nan("targets", batch.target, index)
                if index == 1:
                    self._require_no_batch_statistics()
                    census.has_penalty = self._may_sum_a_penalty(fence)
                self._kept = None
                self._count_in(census, batch, fence)
        if self.ranks.size > 1:
            census.has_penalty |= self._may_sum_a_penalty(fence)
        census.settle(fence)
        self.isolation.relax()
        return census

    def _count_in(self, census: Census, batch: Batch, fence: Fence) -> None:
        with self.isolation.watching(fence, CutFinder(census.suspects, self.isolation.guarded)):
            forward, reads = self.forward(batch), getattr(self.layout, "reads", 0)
            try:
                self._kept = self._graph(forward, 1.0, None) if census.count(forward) else None
            except ValueError:
                if read(census.denominators[-1:]) != [0]:  # a loss may refuse to have no label
                    raise
        if self._kept:
            if isinstance(self.layout, ShardedLayout):
                self.layout.require_only_fetched(self._kept.loss, reads)
            census.suspects.add_graph(self._kept.loss)
            census.eps = max(census.eps, _eps(self._kept.loss.dtype))
        census.values.append(self._kept.loss.detach() if self._kept else 0.0)

    def _may_sum_a_penalty(self, fence: Fence) -> bool:
        with self.isolation.watching(fence):
            may_sum = self.loss.is_sum or self.loss.is_open
            return may_sum and self._kept is not None and self._kept.has_penalty

    def _measure_reduction(self, is_all: bool = False) -> Measured:
        with self.isolation, closing(self.batches()) as batches:
            self._measured = measure_reduction(
                self.isolation, self.forward, batches, self.ranks, is_all
            )
        self.loss.settle(self._measured)
        return self._measured

    def _require_no_batch_statistics(self) -> None:
        if (layer := batch_statistics_layer(self.model)) is not None:
            raise ValueError(
                f"batch norm ({layer}) is using batch statistics, so the loss depends on how the "
                "data is cut. Pass one batch, such as an (x, y) pair. For the loss in evaluation "
                "mode, call model.eval() first."
            )


def _eps(dtype: torch.dtype) -> float:
    return torch.finfo(dtype).eps
