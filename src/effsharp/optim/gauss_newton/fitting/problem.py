"""The loss on all the data, and its Gauss–Newton model around some weights. All is float64."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from effsharp.curvature.devices import read, widened
from effsharp.curvature.errors import NonFiniteError
from effsharp.curvature.preconditioners.per_example import Check
from effsharp.curvature.products.batches import Batch
from effsharp.curvature.products.borrowing.fence import Fence
from effsharp.curvature.products.differences import Point
from effsharp.curvature.products.graph import Graph
from effsharp.curvature.products.passes import Passes
from effsharp.optim.gauss_newton.factor import Factor
from effsharp.optim.gauss_newton.penalty import penalty_curvature
from effsharp.optim.gauss_newton.stationarity import Slope, output_size

# A ridge makes G well conditioned, and so needs fewer.
_KRYLOV_STEPS, _STEPS_WITH_RIDGE = 60, 20
_KRYLOV_BYTES = 10**9


@dataclass(frozen=True)
class Value:
    """The loss at `weights`, with each batch's ∂L/∂f and the gradient of all penalties."""

    weights: Tensor
    loss: float
    slopes: list[list[Tensor]]
    penalty: Tensor


@dataclass(frozen=True)
class Problem:
    """L(θ) + ½ Σ `ridge`ⱼθⱼ². Unless it `is_factored`, G is known by its products alone."""

    passes: Passes
    is_factored: bool
    ridge: Tensor | None = None

    @contextmanager
    def at(self, weights: Tensor) -> Iterator[None]:
        with Point(self.passes, self.passes.layout.cast(weights)).moved(None, 0.0):
            yield

    def graphs(self, record: bool = False) -> Iterator[tuple[Graph, float, Batch]]:
        """Each with its share of the loss. Use inside `at`."""
        for batch, share in self.passes.weighted_batches():
            if share:
                yield self.passes.graph(batch, 1.0, record), share, batch

    def value(self, weights: Tensor, with_slopes: bool = False) -> Value:
        """The loss is infinite where it is not a number."""
        weights = widened(self.passes.layout.cast(weights))
        terms, slopes, penalty = [], [], self.ridge_slope(weights)
        with self.at(weights), self.passes.isolation.watching(fence := Fence()):
            for graph, share, _ in self.graphs():
                terms.append(share * graph.loss.detach())
                if with_slopes:
                    slopes.append(graph.slopes)
                    if (own := graph.penalty_slopes()) is not None:
                        penalty = penalty + share * widened(graph.layout.flatten(own).detach())
        numbers = read([*terms, *fence.breaches.values()])
        loss = sum(numbers[: len(terms)]) + (self.ridge_slope(weights) @ weights).item() / 2
        is_sound = math.isfinite(loss) and not any(numbers[len(terms) :])
        return Value(weights, loss if is_sound else math.inf, slopes, penalty)

    def ridge_slope(self, weights: Tensor) -> Tensor:
        return torch.zeros_like(weights) if self.ridge is None else self.ridge * weights


@dataclass(frozen=True)
class Basis:
    """G ≈ V diag(`values`) Vᵀ, for the orthonormal `rows` Vᵀ, in some scaling of the weights."""

    rows: Tensor
    values: Tensor


class Linearised:
    """The quadratic model at some weights.

    Attributes:
        root: R, with G = RᵀR and penalties included, if the problem is factored.
    """

    def __init__(self, problem: Problem, value: Value) -> None:
        self._problem, self.weights, self.loss = problem, value.weights, value.loss
        self.gradient = problem.ridge_slope(self.weights)
        self._bend = problem.ridge
        self._kept: list[tuple[Graph, float, Batch]] = []
        self._outputs, pieces = 0.0, list[Tensor]()
        with problem.at(self.weights):
            for index, (graph, share, batch) in enumerate(problem.graphs(record=True)):
                self._kept = [(graph, share, batch)] if index == 0 else []
                self._add(graph, share, pieces)
        if self._bend is not None and problem.is_factored:
            pieces.append(torch.diag(self._bend.sqrt())[self._bend > 0])
        self.root = _compressed(pieces) if problem.is_factored else None
        if not all(t is None or t.isfinite().all() for t in (self.gradient, self.root)):
            raise NonFiniteError("the gradient is not finite")

    def _add(self, graph: Graph, share: float, pieces: list[Tensor]) -> None:
        graph.require_function_of_outputs(needs_metric=True)
        self.gradient = self.gradient + share * widened(graph.gradient())
        if (own := penalty_curvature(graph)) is not None:
            self._bend = share * own if self._bend is None else self._bend + share * own
        self._outputs += share * output_size(graph)
        if self._problem.is_factored:
            factor = Factor(graph, self._problem.passes.loss, graph.target, may_sample=False)
            for piece in (piece for rows in factor.rows(0, Check()) for piece in rows.pieces()):
                pieces.append(piece * share**0.5)
                if sum(map(len, pieces)) > max(4 * len(self.weights), 4096):
                    pieces[:] = [_compressed(pieces)]

    @property
    def has_penalty(self) -> bool:
        return self._bend is not None and bool(self._bend.any())

    @cached_property
    def lengths(self) -> Tensor:
        """√Gⱼⱼ. It needs the factor."""
        assert self.root is not None
        top = self.root.abs().amax(0)  # squares could overflow, or vanish
        return (top * (self.root / top).norm(dim=0)).nan_to_num(0)

    @cached_property
    def balanced(self) -> Basis:
        """Of G with a unit diagonal, without what is lost to rounding. No units change it."""
        basis = self.basis(self.by_columns)
        eps = torch.finfo(self._problem.passes.layout.dtype).eps
        is_seen = basis.values.sqrt() > 16 * eps * basis.values.max().sqrt()
        return Basis(basis.rows[is_seen], basis.values[is_seen])

    @property
    def by_columns(self) -> Tensor:
        return self.lengths.reciprocal().nan_to_num(0, 0)

    @property
    def gain(self) -> float:
        """What the undamped step would lower the loss by: gᵀG⁺g/2."""
        parts = (self.balanced.rows @ (self.by_columns * self.gradient)).square()
        return (parts / self.balanced.values).sum().item() / 2

    @property
    def is_determined(self) -> bool:
        """Asked at a minimum. Next to a singular one, the model still promises a gain."""
        floor = self.slope(self.by_columns, self.balanced).floor
        return self.rank == len(self.weights) and self.gain <= 1e-4 * abs(self.loss) + floor

    @property
    def rank(self) -> int:
        return len(self.balanced.values)

    def slope(self, scales: Tensor, basis: Basis) -> Slope:
        eps = torch.finfo(self._problem.passes.layout.dtype).eps
        if self.root is not None:
            diagonal = self.lengths.square()
        else:  # the curvature along the gradient stands for each weight's own
            parts = (basis.rows @ (scales * self.gradient)).square()
            diagonal = ((parts @ basis.values) / parts.sum()).nan_to_num(0) / scales.square()
        return Slope.of(self.loss, self.gradient, diagonal, self.weights, self._outputs, eps)

    def basis(self, scales: Tensor) -> Basis:
        if self.root is None:
            steps = _KRYLOV_STEPS if self._problem.ridge is None else _STEPS_WITH_RIDGE
            with self._problem.at(self.weights):
                return _krylov(
                    lambda v: scales * self._times(scales * v), scales * self.gradient, steps
                )
        _, values, rows = torch.linalg.svd(self.root * scales, full_matrices=False)
        return Basis(rows, values.square())

    def pulled_back(self, other: Value) -> Tensor:
        """The gradient that these weights' Jacobian gives with the slopes at others."""
        with self._problem.at(self.weights):
            pairs = zip(self._graphs(), other.slopes, strict=True)
            return sum((share * widened(g.vjp(u)) for (g, share, _), u in pairs), other.penalty)

    def residual_count(self) -> int | None:
        """If the loss is a sum of weighted squares, and nothing else."""
        count, total = 0, 0.0
        with self._problem.at(self.weights):
            for graph, share, _ in self._graphs():
                bends = graph.output_hessian([torch.ones_like(f) for f in graph.outputs])
                for slope, bend in zip(graph.slopes, bends, strict=True):
                    count += int((bend > 0).sum())
                    total += share * (slope.square() / bend)[bend > 0].sum().item() / 2
        return count if math.isclose(total, self.loss, rel_tol=1e-4) and count else None

    def _graphs(self) -> Iterator[tuple[Graph, float, Batch]]:
        return iter(self._kept) if self._kept else self._problem.graphs()

    def _times(self, vector: Tensor) -> Tensor:
        narrow = self._problem.passes.layout.cast(vector)
        start = torch.zeros_like(vector) if self._bend is None else self._bend * vector
        return sum(
            (share * widened(g.gauss_newton(narrow)) for g, share, _ in self._graphs()), start
        )


def _compressed(pieces: list[Tensor]) -> Tensor:
    matrix = torch.cat(pieces)
    return matrix if len(matrix) <= matrix.shape[1] else torch.linalg.qr(matrix, mode="r").R


def _krylov(times: Callable[[Tensor], Tensor], start: Tensor, steps: int) -> Basis:
    """G on the space that conjugate gradients would search."""
    most = max(min(steps, len(start), _KRYLOV_BYTES // (16 * len(start))), 2)
    rows, matrix = start.new_zeros(most, len(start)), start.new_zeros(most, most)
    vector, count, before = start, 0, 0.0
    while count < most and (length := vector.norm().item()) > 1e-6 * before:
        rows[count] = vector / length
        vector, seen = times(rows[count]), rows[: count + 1]
        before = vector.norm().item()
        matrix[count, : count + 1] = parts = seen @ vector
        vector = vector - parts @ seen
        vector, count = vector - (seen @ vector) @ seen, count + 1
    if not matrix.isfinite().all():
        raise NonFiniteError("the Gauss–Newton matrix is not finite")
    values, rotation = torch.linalg.eigh(matrix[:count, :count])
    return Basis(rotation.T @ rows[:count], values.clamp(min=0))
