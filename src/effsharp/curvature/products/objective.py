"""A loss on all the data, as one fixed function of the trainable parameters."""

import itertools
import math
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Literal

import torch
from torch import Tensor, nn

from effsharp.curvature.errors import NonFiniteError
from effsharp.curvature.products.batches import Batch, Data, as_batches
from effsharp.curvature.products.graph import Graph
from effsharp.curvature.products.isolation import Isolation
from effsharp.curvature.products.layers import batch_statistics_layer
from effsharp.curvature.products.losses import Loss, LossFunction, Reduction
from effsharp.curvature.products.trees import tensors_in
from effsharp.curvature.vectors import Layout, trainable

Matrix = Literal["hessian", "gauss_newton", "empirical_fisher"]
MATRICES = ("hessian", "gauss_newton", "empirical_fisher")

# Keeps dropout masks apart from what a script that is seeded with the same number has drawn.
_SEED_OFFSET = 0x5EED_0000
_SEED_STRIDE = 1_000_003


class Objective:
    """What `loss_fn` would give on all of `data` as one batch.

    A single batch keeps its graph, so a product costs one backward pass. Several batches are
    streamed, one graph at a time, under the same random numbers on every pass.
    """

    def __init__(
        self,
        model: nn.Module,
        loss_fn: LossFunction,
        data: Data,
        reduction: Reduction = None,
        seed: int = 0,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        if not isinstance(model, nn.Module):
            raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")
        self.model, self.seed = model, seed
        self.loss = Loss(loss_fn, reduction)
        self.layout = Layout(trainable(model), dtype)
        roots = [model, loss_fn] if isinstance(loss_fn, nn.Module) else [model]
        self.isolation = Isolation(roots, self.layout.device, dtype)
        self._least_dtype = dtype
        self._versions = self._weight_versions()
        self._kept: Graph | None = None
        self._value: float | None = None
        with self.isolation:
            self.data = as_batches(data)
            self._take_census()

    def value(self) -> float:
        with self.isolation:
            return (
                sum(graph.value for graph in self.graphs()) if self._value is None else self._value
            )

    def product(self, matrix: Matrix, vector: Tensor) -> Tensor:
        with self.isolation:
            vector = vector.to(self.layout.dtype)
            total = None
            for graph in self.graphs():
                term = getattr(graph, matrix)(vector)
                total = term if total is None else total.add_(term)
                del graph, term  # or two graphs would be alive while the next is built
            assert total is not None
            return total

    def graphs(self, record: bool = False) -> Iterator[Graph]:
        """The graph of each batch, with its layers' calls if `record`. Use inside `isolation`."""
        if self._versions != self._weight_versions():
            raise RuntimeError("the weights have changed since this curvature was set up")
        if self._batch_count == 1:
            if self._kept is None or (record and self._kept.calls is None):
                self._kept = None
                (self._kept,) = self._fresh_graphs(record)
            yield self._kept
        else:
            yield from self._fresh_graphs(record)

    def _fresh_graphs(self, record: bool) -> Iterator[Graph]:
        total = 0.0
        for batch in self.batches():
            if weight := self._weight(batch):
                graph = Graph(
                    self.model,
                    self.loss,
                    batch,
                    self.layout,
                    weight=weight,
                    examples=self.samples,
                    record=record,
                )
                self._versions = self._weight_versions()  # max_norm rescales in the forward pass
                total += graph.value
                yield graph
                del graph
        if self._value is None:
            self._value = total
        rounding = 100 * torch.finfo(self.layout.dtype).eps
        if not math.isclose(total, self._value, rel_tol=rounding, abs_tol=rounding**2):
            raise ValueError(
                f"the loss changed from {self._value:.8g} to {total:.8g} between two passes over "
                "the data: shuffling, augmentation or noise draws from a generator that cannot "
                "be reset. Pass list(data) to fix the batches."
            )

    def _weight_versions(self) -> list[int]:
        return [p._version for p in self.layout.parameters]

    def _weight(self, batch: Batch) -> float:
        if self.loss.is_sum or self._batch_count == 1:
            return 1.0
        return self.loss.denominator(batch.target, batch.size) / self._denominator

    def batches(self) -> Iterator[Batch]:
        """One pass over the data, the same every time. Use inside `isolation`."""
        seeds = itertools.count(_SEED_OFFSET + _SEED_STRIDE * self.seed)
        self.isolation.reseed(next(seeds))
        with ExitStack() as stack:
            for owner in (self.data, getattr(self.data, "sampler", None)):
                if isinstance(generator := getattr(owner, "generator", None), torch.Generator):
                    stack.callback(generator.set_state, generator.get_state())
            for item in self.data:
                if (batch := Batch.of(item)).size:
                    yield batch.to(self.layout.device, self._least_dtype)
                # The next batch must not depend on what the model drew for this one.
                self.isolation.reseed(next(seeds))

    def _take_census(self) -> None:
        self.samples, self._batch_count, self._denominator = 0, 0, 0.0
        for batch in self.batches():
            for name, part in (("inputs", batch.inputs), ("targets", batch.target)):
                # Infinities are left to the loss to report, as attention masks hold them.
                if any(t.is_floating_point() and t.isnan().any() for t in tensors_in(part)):
                    raise NonFiniteError(f"the {name} of batch {self._batch_count} contain NaN")
            self.samples += batch.size
            self._batch_count += 1
            self._denominator += self.loss.denominator(batch.target, batch.size)
        if self.samples == 0:
            raise ValueError("the data is empty")
        if self._denominator <= 0:
            raise ValueError("the loss is empty: every target is ignored or has zero weight")
        if self._batch_count > 1 and (layer := batch_statistics_layer(self.model)) is not None:
            raise ValueError(
                f"batch norm ({layer}) is using batch statistics, so the loss depends on how the "
                "data is cut. Pass one batch, or call model.eval() first."
            )
