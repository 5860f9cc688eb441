"""Products by central differences, for models whose second derivatives autograd does not have."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from effsharp.curvature.products.batches import Batch
from effsharp.curvature.products.borrowing.isolation import substituted
from effsharp.curvature.products.borrowing.shards import ShardedLayout
from effsharp.curvature.products.passes import Matrix, Passes

_RUNG = 4
_MAX_RUNGS = 12
# Below this fraction of the weights' size, a one-sided difference is as good as a central one.
_ONE_SIDED = 1e-6


@dataclass(frozen=True)
class Point:
    """Weights θ, flat and in the precision of `passes`."""

    passes: Passes
    weights: Tensor

    @cached_property
    def scale(self) -> float:
        """A distance over which the loss is expected to bend."""
        layout = self.passes.layout
        return 4 * layout.norm(self.weights) / math.sqrt(layout.dimension) or 1.0

    @cached_property
    def gradient(self) -> Tensor:
        return self.evaluate(None, 0.0)[1]

    @contextmanager
    def moved(self, direction: Tensor | None, step: float) -> Iterator[None]:
        """Give the model the weights θ + step · direction."""
        layout, isolation = self.passes.layout, self.passes.isolation
        if isinstance(layout, ShardedLayout):
            with isolation, isolation.wary(), layout.at(self.weights, direction, step):
                yield
            return
        weights = self.weights if direction is None else self.weights.add(direction, alpha=step)
        pairs = zip(layout.parameters, layout.split(weights), strict=True)
        with (
            isolation,
            isolation.wary(),
            substituted((p, values.to(p.dtype)) for p, values in pairs),
        ):
            yield

    def evaluate(self, direction: Tensor | None, step: float) -> tuple[float, Tensor]:
        """The loss and its gradient there."""
        passes, values = self.passes, []

        def term(batch: Batch, weight: float) -> Tensor:
            values.append((graph := passes.graph(batch, weight)).value)
            return graph.gradient()

        given = () if direction is None else (direction,)
        with passes.isolation, passes.layout.along(*given) as agreed:
            gradient = self.summed(term, agreed[0] if agreed else None, step)
        return passes.ranks.sum(sum(values)), gradient

    def summed(
        self,
        term: Callable[[Batch, float], Tensor],
        direction: Tensor | None = None,
        step: float = 0.0,
    ) -> Tensor:
        """Of `term(batch, weight)` over every rank's batches, at θ + step · direction."""
        with self.moved(direction, step):
            batches = self.passes.weighted_batches()
            return self.passes.layout.summed(term(batch, w) for batch, w in batches if w)


@dataclass(frozen=True)
class Differences:
    """Hv ≈ (g(θ + hv) − g(θ − hv))/2h, and Jv likewise from the outputs, with ‖hv‖ = `step`."""

    point: Point
    step: float

    def halved(self) -> "Differences":
        """What this changes of a product shows the product's error."""
        return replace(self, step=self.step / 2)

    def product(self, matrix: Matrix, vector: Tensor) -> Tensor:
        self.point.passes.require_matrix(matrix)
        vector = self.point.passes.layout.cast(vector)
        if not (length := self.point.passes.layout.norm(vector)):
            return torch.zeros_like(vector)
        if matrix == "hessian":
            return self.along(vector, self.step / length)[1]
        return self._through_outputs(matrix, vector, self.step / length)

    def along(self, vector: Tensor, h: float) -> tuple[float, Tensor]:
        """The loss's slope along `vector`, and Hv."""
        (above, up), (below, down) = (self.point.evaluate(vector, step) for step in (h, -h))
        slope = (above - below) / (2 * h)
        if self.step < _ONE_SIDED * self.point.scale:
            # A kink within the step makes the gradient jump. The other side is then the right one.
            up.sub_(self.point.gradient), down.sub_(self.point.gradient)
            if max(sizes := list(map(self.point.passes.layout.norm, (up, down)))) > 2 * min(sizes):
                return slope, up.div_(h) if sizes[0] < sizes[1] else down.div_(-h)
        return slope, up.sub_(down).div_(2 * h)

    def _through_outputs(self, matrix: Matrix, vector: Tensor, h: float) -> Tensor:
        passes = self.point.passes

        def term(batch: Batch, weight: float) -> Tensor:
            with passes.isolation.same_draws():
                graph = passes.graph(batch, weight)
            sides = []
            for step in (h, -h):
                with self.point.moved(vector, step), passes.isolation.same_draws():
                    sides.append(graph.matching_outputs(passes.forward(batch)))
            tangents = [(up - down) / (2 * h) for up, down in zip(*sides, strict=True)]
            return getattr(graph, matrix)(vector, tangents)

        with passes.isolation, passes.layout.along(vector) as (vector,):
            return self.point.summed(term)


@dataclass(frozen=True)
class Calibration:
    """Differences at their best step, with what they give along the unit vector `probe`."""

    differences: Differences
    probe: Tensor
    image: Tensor
    error: float
    """Of `image`, relative to `size`."""
    size: float
    slope: float
    slope_error: float


def calibrate(point: Point, probe: Tensor, wanted: float) -> Calibration:
    """Lengthen the step until the relative error is below `wanted`, or begins to grow.

    A step's error is its distance from the one before, which has more rounding and less truncation.
    The shortest steps come first, as they cross the fewest kinks.
    """
    norm = point.passes.layout.norm
    step = point.scale * math.sqrt(torch.finfo(point.weights.dtype).eps)
    # So that a Hessian that is zero does not count as unknown.
    floor = 1e-2 * norm(point.gradient) / point.scale
    last_slope, last = Differences(point, step / _RUNG).along(probe, step / _RUNG)
    best = None
    for _ in range(_MAX_RUNGS):
        slope, image = (differences := Differences(point, step)).along(probe, step)
        size = norm(image) + floor
        # A step that no rounded weight feels gives zeros.
        error = norm(last.sub_(image)) / size if size and (slope or not floor) else float(size > 0)
        if best is None or error < best.error:
            best = Calibration(
                differences, probe, image.clone(), error, size, slope, abs(slope - last_slope)
            )
        if best.error <= wanted or error > best.error < 0.1 or step * _RUNG > point.scale / 10:
            break
        step, last_slope, last = step * _RUNG, slope, image
    assert best is not None
    return best
