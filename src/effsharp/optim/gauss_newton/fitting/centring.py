"""Fitting a network to inputs that lie far from zero, as years or kelvins do.

There a first layer's weights and biases must cancel, which no scaling of single weights can undo.
So the fit runs on x − m with the biases b + Wm, which is the same function.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor, nn

from effsharp.curvature.devices import like, widened
from effsharp.curvature.products.batches import Batch
from effsharp.curvature.products.passes import Passes
from effsharp.optim.gauss_newton.fitting.problem import Problem

_FAR = 4  # standard deviations


@dataclass(frozen=True)
class _Shifted:
    batches: Iterable[Batch]
    mean: Tensor

    def __iter__(self) -> Iterator[Batch]:
        return (replace(b, inputs=b.inputs - like(self.mean, b.inputs)) for b in self.batches)


@dataclass(frozen=True)
class Centring:
    """`weight` and `bias` are the first layer's places among the trainable parameters."""

    passes: Passes
    mean: Tensor
    weight: int
    bias: int

    def of_data(self, passes: Passes) -> Passes:
        shifted: Any = _Shifted(passes.data, self.mean)
        return passes.on(shifted, passes.seed)

    def of_weights(self, weights: Tensor, sign: int = 1) -> Tensor:
        """With a `sign` of −1, back again."""
        parts = self.passes.layout.split(weights := weights.clone())
        parts[self.bias].add_(parts[self.weight] @ self.mean, alpha=sign)
        return weights


def centring(passes: Passes, start: Tensor) -> Centring | None:
    """None if it is not needed, or if the loss would not stay the same."""
    places = {p: index for index, p in enumerate(passes.layout.parameters)}
    with (problem := Problem(passes, False)).at(start):
        graph, _, batch = next(problem.graphs(record=True))
    if not graph.calls or not isinstance(x := batch.inputs, Tensor) or x.ndim != 2 or len(x) < 2:
        return None
    layer = graph.calls[0].layer
    if not (isinstance(layer, nn.Linear) and {layer.weight, layer.bias} <= places.keys()):
        return None
    mean, spread = widened(x).mean(0), widened(x).std(0)
    if len(mean) != layer.in_features or not ((mean.abs() > _FAR * spread) & (spread > 0)).any():
        return None
    found = Centring(passes, mean, places[layer.weight], places[layer.bias])
    loss = Problem(found.of_data(passes), False).value(found.of_weights(start)).loss
    is_same = graph.calls[0].input.equal(like(x, graph.calls[0].input))
    return found if is_same and math.isclose(loss, passes.value(), rel_tol=1e-4) else None
