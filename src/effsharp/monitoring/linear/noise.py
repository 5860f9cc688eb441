"""How much the curvature of a mini-batch varies: ν = tr E[(A_B − A)²]/tr A, with A = P^-½GP^-½.

Everything here is for one example under a mean loss. A batch of B has 1/B times as much.
"""

import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from effsharp.curvature.errors import NonFiniteError
from effsharp.curvature.products.borrowing.fence import Fence
from effsharp.curvature.products.layers import batch_statistics_layer
from effsharp.curvature.products.objective import Objective
from effsharp.curvature.products.passes import EmptyLossError, Matrix
from effsharp.curvature.progress import Progress
from effsharp.curvature.solvers.preconditioner import Preconditioner, draw_pair
from effsharp.monitoring.pool import Pool

_ROUND = 8
_MAX_PAIRS = 48
_WANTED_ERROR = 0.1
# Batch norm on fewer examples than this is taken to add noise faster than 1/B.
_SETTLED_STATISTICS = 16


class NoNoiseError(Exception):
    """The probe does not show the noise. The message says why."""


class Sampler:
    """Draws batches of about `size` examples from the probe. Use inside its `isolation`."""

    def __init__(self, objective: Objective, size: float, generator: torch.Generator) -> None:
        self.objective, self._generator = objective, generator
        self._dot = objective.layout.dot
        self._mixes = batch_statistics_layer(objective.model) is not None
        batches, ranks = list(objective.batches()), objective.ranks
        if objective.known_samples is None:
            raise NoNoiseError("the probe's shapes do not tell its examples, so pass examples=")
        self._plan(Pool(batches, objective.sizes, ranks), size)
        self.remark: str | None = None
        """Why the noise is not taken from batches of the stated size."""
        if self._pool.is_by_example and (refusal := self._refusal()):
            self._plan(Pool(batches, objective.sizes, ranks, may_cut=False), size)
            self.remark = (
                "The noise is taken from the probe's whole batches, so give it many. The model "
                f"refuses batches of other sizes or orders: {refusal}"
            )
        self._is_too_small = self._mixes and self.size < min(size, _SETTLED_STATISTICS)
        # A summed loss has this many times the curvature of the mean.
        self._scale = self.size if objective.loss.is_sum else 1.0
        self.matrix: Matrix = "hessian" if objective.fault_of("gauss_newton") else "gauss_newton"

    def _plan(self, pool: Pool, size: float) -> None:
        self._pool, mixes = pool, self._mixes
        # Batch norm takes its statistics on each rank, so each needs its share of a batch.
        self._strata = pool.counts if mixes else [pool.units]
        if not (usable := [count for count in self._strata if count >= 2 + 2 * mixes]):
            raise NoNoiseError(
                "the probe has too few examples to cut into two batches, so pass more of them, "
                "or raise a callback's probe_batches"
                if pool.is_by_example
                else "the probe's examples cannot be picked by their rows, so pass several batches"
            )
        wanted = round(size / pool.unit_size / len(usable))
        self._units = min(max(wanted, 1 + mixes), min(usable) // 2)
        self.size = self._units * len(usable) * pool.unit_size

    def _refusal(self) -> str | None:
        """A model may need its loader's batch size, or examples that are sorted by length."""
        objective, own = self.objective, None
        try:
            for batch in self._pool.trials(self._units, may_be_alone=not self._mixes):
                with objective.isolation.watching(fence := Fence()):
                    objective.forward(batch).value()
                fence.require_clear()
        except torch.OutOfMemoryError:
            raise
        except (RuntimeError, ValueError, IndexError, AssertionError) as error:
            own = str(error)
        return next(filter(None, objective.ranks.gather(own)), None)

    def pairs(self) -> Iterator[list[Objective | None]]:
        """Disjoint, so that they differ as independent batches do. None has no label."""
        while True:
            halves, start = [], 0
            for count in self._strata:
                if count >= 2 * self._units:
                    order = torch.randperm(count, generator=self._generator, device="cpu")
                    halves.append(start + order[: 2 * self._units].view(2, -1))
                start += count
            yield [self._on(units) for units in torch.cat(halves, dim=1)]

    def noise(self, metric: Preconditioner | None, negligible: float) -> tuple[float, float]:
        """ν, and its standard error by the delta method.

        It draws until that is a tenth of ν or below `negligible`, but at most 48 pairs.
        """
        if self._is_too_small:
            raise NoNoiseError(
                "under batch norm the probe must hold at least two training batches, and better ten"
            )
        spreads, draws = self._spreads(metric), []
        with Progress("noise", "pairs") as progress:
            for count in range(1, _MAX_PAIRS + 1):
                draws.append(next(spreads))
                progress.advance()
                if count % _ROUND or count == _ROUND:
                    continue
                value, error = _ratio(*np.array(draws).T)
                if error <= max(_WANTED_ERROR * value, negligible):
                    break
        if math.isnan(value):
            raise NoNoiseError("the curvature of a batch has no positive trace")
        return value, error

    def _spreads(self, metric: Preconditioner | None) -> Iterator[tuple[float, float]]:
        """Unbiased estimates of ν's numerator, as ½‖(A_B − A_B′)z‖², and of its denominator."""
        for pair in self.pairs():
            left, right = self._draw(metric)
            one, other = (self._product(side, right) for side in pair)
            trace = (self._dot(left, one) + self._dot(left, other)) / 2
            change = twin = one.sub_(other)
            if left is not right:
                twin = self._product(pair[0], left).sub_(self._product(pair[1], left))
            solved = change if metric is None else metric.solve(change)
            yield self.size * self._dot(twin, solved) / 2, trace

    def gradient_variance(self) -> float:
        """The trace of the covariance of the examples' gradients."""
        total = 0.0
        for _, pair in zip(range(_ROUND), self.pairs(), strict=False):
            zeros = self.objective.layout.zeros
            one, other = (side.gradient() if side else zeros() for side in pair)
            total += self._dot(one.sub_(other), one) / 2
        return self.size * total / (_ROUND * self._scale**2)

    def _on(self, units: Tensor) -> Objective | None:
        seed = int(torch.randint(2**31, (), generator=self._generator, device="cpu"))
        with suppress(EmptyLossError):
            return self.objective.on(self._pool.take(units), seed)
        return None

    def _draw(self, metric: Preconditioner | None) -> tuple[Tensor, Tensor]:
        layout = self.objective.layout
        generator = layout.own_generator(self._generator)
        signs = (
            torch.empty(layout.size, device="cpu")
            .bernoulli_(0.5, generator=generator)
            .mul_(2)
            .sub_(1)
        )
        return draw_pair(metric, layout.cast(signs), self._generator)

    def _product(self, side: Objective | None, vector: Tensor) -> Tensor:
        if side is None:
            return self.objective.layout.zeros()
        return side.product(self.matrix, vector).div_(self._scale)


def _ratio(above: np.ndarray, below: np.ndarray) -> tuple[float, float]:
    if not np.isfinite([above, below]).all():
        raise NonFiniteError("the curvature of a batch is not finite")
    if not above.any():
        return 0.0, 0.0
    if (total := below.sum()) <= 0:
        return math.nan, math.inf
    value = max(above.sum(), 0) / total
    return float(value), float(np.linalg.norm(above - value * below) / total)
