"""The direction in which the examples' curvatures differ most."""

import itertools
import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from effsharp.curvature.products.graph import Graph
from effsharp.curvature.products.objective import Objective
from effsharp.curvature.solvers.preconditioner import Preconditioner
from effsharp.curvature.vectors import dot

_ASCENTS = 3


def worst_noise(objective: Objective, metric: Preconditioner | None, draws: list[Tensor]) -> float:
    """The largest Var(vᵀAᵢv)/vᵀAv that a few steps of ascent find, over unit vectors v.

    `draws` have the covariance P⁻¹.
    """
    if (dual := _of_sharpest_example(objective, draws)) is None:
        return math.nan
    worst = 0.0
    for _ in range(_ASCENTS):
        vector = dual if metric is None else metric.solve(dual).to(dual.dtype)
        if not (squared := objective.layout.dot(vector, dual)) > 0:
            break
        dual, found = _ascend(objective, vector / math.sqrt(squared))
        worst = max(worst, found)
    return worst


def _by_example(graph: Graph, vector: Tensor) -> tuple[Tensor, list[Tensor]]:
    """Each example's share of vᵀGv, and MJv with a row for each."""
    tangents = graph.jvp(vector)
    images = list(map(graph.by_example, graph.output_hessian(tangents)))
    terms = [
        (graph.by_example(t) * image).sum(1) for t, image in zip(tangents, images, strict=True)
    ]
    return torch.stack(terms).sum(0), images


def _ascend(objective: Objective, vector: Tensor) -> tuple[Tensor, float]:
    """Σ (vᵀGᵢv) Gᵢv, along which the spread of the vᵀGᵢv grows, and their variance over mean."""
    count, sums = objective.samples, [0.0, 0.0]

    def term(graph: Graph) -> Tensor:
        share, images = _by_example(graph, vector)
        each = share.double() * (1 if objective.loss.is_sum else count)
        sums[0] += each.sum().item()
        sums[1] += dot(each, each)
        return graph.vjp([image * share[:, None] for image in images])

    with objective.layout.along(vector) as (vector,):
        dual = objective.summed(term)
    total, squares = map(objective.ranks.sum, sums)
    return dual, squares / total - total / count if total > 0 else 0.0


def _of_sharpest_example(objective: Objective, draws: list[Tensor]) -> Tensor | None:
    """A vector in the range of the Gᵢ with the largest tr Aᵢ, as estimated from `draws`.

    None if the outputs do not have rows for each example.
    """
    ranks, best = objective.ranks, (-math.inf, 0, 0, 0)
    with objective.layout.along(*draws) as draws:
        for index, graph in enumerate(objective.graphs()):
            if not all(map(graph.has_rows_by_example, graph.outputs)):
                best = (math.inf, 0, 0, 0)
                break
            traces = torch.stack([_by_example(graph, draw)[0] for draw in draws])
            trace, example = traces.sum(0).max(0)
            best = max(best, (trace.item(), index, int(example), int(traces[:, example].argmax())))
        if max(everyone := ranks.each(best[0])) == math.inf:
            return None

        def terms() -> Iterator[Tensor]:
            for graph in itertools.islice(objective.graphs(), best[1], best[1] + 1):
                images = _by_example(graph, draws[best[3]])[1]
                chosen = torch.arange(graph.size, device=images[0].device) == best[2]
                yield graph.vjp([image * chosen[:, None] for image in images])

        return objective.layout.summed(terms() if np.argmax(everyone) == ranks.rank else ())
