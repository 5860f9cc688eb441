"""How much the curvature of a mini-batch varies: ν = tr E[(A_B − A)²]/tr A, with A = P^-½GP^-½.

Everything here is for one example under a mean loss. A batch of B has 1/B times as much.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from effsharp.curvature.errors import NonFiniteError
from effsharp.curvature.products.graph import Graph
from effsharp.curvature.products.layers import batch_statistics_layer
from effsharp.curvature.products.objective import Objective
from effsharp.curvature.products.passes import EmptyLossError, Matrix
from effsharp.curvature.solvers.preconditioner import Preconditioner, draw_pair
from effsharp.curvature.vectors import dot
from effsharp.monitoring.pool import Pool

_ROUND = 8
_MAX_PAIRS = 48
_WANTED_ERROR = 0.1
# The weight that a row's draws keep at the next row.
_MEMORY = 0.7
_SKETCHES = 6
_ASCENTS = 3


class NoNoiseError(Exception):
    """The probe does not show the noise. The message says why."""


@dataclass(frozen=True)
class Noise:
    value: float
    error: float


class Sampler:
    """Draws batches of about `size` examples from the probe. Use inside its `isolation`."""

    def __init__(self, objective: Objective, size: float, generator: torch.Generator) -> None:
        self.objective, self._generator = objective, generator
        self._pool = pool = Pool(list(objective.batches()), objective.sizes)
        mixes = batch_statistics_layer(objective.model) is not None
        if pool.units < (4 if mixes else 2):
            raise NoNoiseError(
                "the probe has too few examples to cut into two batches"
                if pool.is_by_example
                else "the probe's examples have no rows to be picked by, so pass several batches"
            )
        self._units = min(max(round(size / pool.unit_size), 1 + mixes), pool.units // 2)
        self.size = self._units * pool.unit_size
        # A summed loss has this many times the curvature of the mean.
        self._scale = self.size if objective.loss.is_sum else 1.0
        self.matrix: Matrix = "gauss_newton" if _has_outputs(objective) else "hessian"

    def pairs(self) -> Iterator[list[Objective | None]]:
        """Disjoint, so that they differ as independent batches do. None has no label."""
        while True:
            order = torch.randperm(self._pool.units, generator=self._generator)
            yield [self._on(units) for units in order[: 2 * self._units].split(self._units)]

    def spreads(self, metric: Preconditioner | None) -> Iterator[tuple[float, float]]:
        """Unbiased estimates of ν's numerator, as ½‖(A_B − A_B′)z‖², and of its denominator."""
        for pair in self.pairs():
            left, right = self._draw(metric)
            one, other = (self._product(side, right) for side in pair)
            trace = (dot(left, one) + dot(left, other)) / 2
            change = twin = one.sub_(other)
            if left is not right:
                twin = self._product(pair[0], left).sub_(self._product(pair[1], left))
            solved = change if metric is None else metric.solve(change)
            yield self.size * dot(twin, solved) / 2, trace

    def gradient_variance(self) -> float:
        """The trace of the covariance of the examples' gradients."""
        total = 0.0
        for _, pair in zip(range(_ROUND), self.pairs(), strict=False):
            zeros = self.objective.layout.zeros
            one, other = (side.gradient() if side else zeros() for side in pair)
            total += dot(one.sub_(other), one) / 2
        return self.size * total / (_ROUND * self._scale**2)

    def in_worst_direction(self, metric: Preconditioner | None) -> float:
        """The largest Var(vᵀAᵢv)/vᵀAv that a few steps of ascent find, over unit vectors v.

        ν is about its mean over directions, which hides a direction that few examples have.
        """
        objective = self.objective
        if self.matrix != "gauss_newton" or objective.differences is not None:
            return math.nan
        draws = [self._draw(metric)[0].to(objective.layout.dtype) for _ in range(_SKETCHES)]
        try:
            sharpest = (_sharpest_example(graph, draws) for graph in objective.graphs())
            dual = max(sharpest, key=lambda found: found[0])[1]
        except ValueError:  # the outputs do not have rows for each example
            return math.nan
        worst, count = 0.0, objective.samples
        for _ in range(_ASCENTS):
            vector = dual if metric is None else metric.solve(dual).to(dual.dtype)
            if not (squared := dot(vector, dual)) > 0:
                break
            vector, dual, shares = vector / math.sqrt(squared), torch.zeros_like(dual), []
            for graph in objective.graphs():
                share, images = _by_example(graph, vector)
                dual += graph.vjp([image * share[:, None] for image in images])
                shares.append(share.double() * (1 if objective.loss.is_sum else count))
            each = torch.cat(shares)
            if (mean := each.sum().item() / count) > 0:
                worst = max(worst, dot(each, each) / (count * mean) - mean)
        return worst

    def _on(self, units: Tensor) -> Objective | None:
        seed = int(torch.randint(2**31, (), generator=self._generator))
        with suppress(EmptyLossError):
            return self.objective.on(self._pool.take(units), seed)
        return None

    def _draw(self, metric: Preconditioner | None) -> tuple[Tensor, Tensor]:
        layout = self.objective.layout
        signs = torch.empty(layout.size).bernoulli_(0.5, generator=self._generator).mul_(2).sub_(1)
        return draw_pair(metric, signs.to(layout.device, layout.dtype), self._generator)

    def _product(self, side: Objective | None, vector: Tensor) -> Tensor:
        if side is None:
            return self.objective.layout.zeros()
        return side.product(self.matrix, vector).div_(self._scale)


class NoiseAverage:
    """ν changes slowly, so earlier rows' draws count too, unless the new ones contradict them."""

    def __init__(self) -> None:
        self._draws = np.empty((0, 3))
        """The numerator, the denominator and the weight of each."""

    def update(self, spreads: Iterator[tuple[float, float]], negligible: float) -> Noise:
        """Draw until the error is a tenth of ν or below `negligible`, but at most 48 pairs."""
        earlier, fresh = self._draws[self._draws[:, 2] > 0.01] * (1, 1, _MEMORY), np.empty((0, 3))
        while True:
            fresh = np.vstack([fresh, [(*next(spreads), 1) for _ in range(_ROUND)]])
            if not np.isfinite(fresh).all():
                raise NonFiniteError("the curvature of a batch is not finite")
            if len(earlier) and not _agree(earlier, fresh):
                earlier = earlier[:0]
            self._draws = np.vstack([earlier, fresh])
            found = _ratio(self._draws)
            is_precise = found.error <= max(_WANTED_ERROR * found.value, negligible)
            if len(fresh) >= _MAX_PAIRS or (is_precise and len(self._draws) > _ROUND):
                break
        if math.isnan(found.value):
            raise NoNoiseError("the curvature of a batch has no positive trace")
        return found


def _ratio(draws: np.ndarray) -> Noise:
    """Of the weighted means, with the standard error of the delta method."""
    above, below, weights = draws.T
    if not above.any():
        return Noise(0.0, 0.0)
    if (total := weights @ below) <= 0:
        return Noise(math.nan, math.inf)
    value = max(weights @ above, 0) / total
    return Noise(float(value), float(np.linalg.norm(weights * (above - value * below)) / total))


def _agree(earlier: np.ndarray, fresh: np.ndarray) -> bool:
    old, new = _ratio(earlier), _ratio(fresh)
    return abs(old.value - new.value) <= 2.5 * math.hypot(old.error, new.error)


def _has_outputs(objective: Objective) -> bool:
    """Whether the loss is a function of the model's outputs, which G needs."""
    try:
        objective.require_matrix("gauss_newton")
    except NonFiniteError:
        raise
    except ValueError:
        return False
    return True


def _by_example(graph: Graph, vector: Tensor) -> tuple[Tensor, list[Tensor]]:
    """Each example's share of vᵀGv, and MJv with a row for each."""
    tangents = graph.jvp(vector)
    images = list(map(graph.by_example, graph.output_hessian(tangents)))
    terms = [
        (graph.by_example(t) * image).sum(1) for t, image in zip(tangents, images, strict=True)
    ]
    return torch.stack(terms).sum(0), images


def _sharpest_example(graph: Graph, draws: list[Tensor]) -> tuple[float, Tensor]:
    """The largest tr Aᵢ, estimated from `draws`, and a vector in the range of that Gᵢ."""
    traces = torch.stack([_by_example(graph, draw)[0] for draw in draws])
    trace, example = traces.sum(0).max(0)
    images = _by_example(graph, draws[int(traces[:, example].argmax())])[1]
    chosen = torch.arange(graph.size, device=example.device) == example
    return trace.item(), graph.vjp([image * chosen[:, None] for image in images])
