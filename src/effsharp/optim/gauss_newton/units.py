"""The units of the weights: a formula's from its Jacobian, and a network's from the data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from effsharp.curvature.devices import widened
from effsharp.curvature.errors import NonFiniteError
from effsharp.curvature.preconditioners.rows import Rows
from effsharp.curvature.products.graph import Graph
from effsharp.curvature.products.trees import tensors_in
from effsharp.curvature.vectors import Layout

# Data of these sizes is what networks are initialised for.
_SMALL, _LARGE = 1 / 32, 8
_LEAST_EXAMPLES = 8


def is_network(layout: Layout) -> bool:
    """Its units are interchangeable, so damping each weight by its own slope would do harm."""
    return sum(p.ndim > 1 for p in layout.parameters) > 1


def by_columns(rows: Sequence[Rows], penalty: Tensor | None, before: Tensor | None) -> Tensor:
    """Moré's: 1 over the largest √Gⱼⱼ so far. It is 0 for a weight that has had no effect yet."""
    squares = torch.stack([chunk.squares() for chunk in rows]).sum(0)
    squares = squares if penalty is None else squares + penalty
    if not squares.isfinite().all():
        raise NonFiniteError("the Gauss–Newton matrix is not finite")
    if before is not None:
        squares = torch.maximum(squares, before.pow(-2).nan_to_num(0, 0))
    return squares.rsqrt().nan_to_num(0, 0) if squares.any() else torch.ones_like(squares)


@dataclass(frozen=True)
class Units:
    """Flat and in float64.

    Attributes:
        scales: The size of a step that means as much for each weight.
        start: The weights, with the first and the last layer brought to the data.
        variance: Of the targets of a squared error, or else 1.
        are_ordinary: Whether the data is of the size that an initialisation expects.
        is_free: For each weight, whether it only shifts the output.
    """

    scales: Tensor
    start: Tensor
    variance: float
    are_ordinary: bool
    is_free: Tensor


def network_units(graph: Graph, inputs: object) -> Units:
    """As far as `nn.Linear` layers take the `inputs` and give the output. `graph` has its calls."""
    layout = graph.layout.widened(torch.float64)
    start = layout.flatten([p.detach() for p in layout.parameters])
    scales, is_free = torch.ones_like(start), torch.zeros_like(start, dtype=torch.bool)
    weights, sizes, free = (
        dict(zip(layout.parameters, layout.split(v), strict=True)) for v in (start, scales, is_free)
    )
    calls = [c for c in graph.calls or () if type(c.layer) is nn.Linear and c.layer.weight in sizes]
    calls = [c for c in calls if sum(other.layer is c.layer for other in calls) == 1]
    last = next((c.layer for c in calls[-1:] if _is_same(c.output, graph.outputs[0])), None)
    if last is not None and last.bias in free:
        free[last.bias].fill_(True)
    variance, are_ordinary, is_untrained = 1.0, True, _is_untrained(graph)
    if graph.size < _LEAST_EXAMPLES:
        return Units(scales, start, variance, are_ordinary, is_free)
    if last is not None and graph.loss_fn.builtin is functional.mse_loss:
        f, y = (_matrix(t, last.out_features) for t in (graph.outputs[0], graph.target))
        variance = y.var(0, correction=0).mean().item() or 1.0
        offset = (y - f).mean(0).abs().max().item()
        are_ordinary = _SMALL <= variance**0.5 <= _LARGE and offset <= 4 * max(variance**0.5, 1)
        for p in (p for p in last.parameters() if p in sizes):
            sizes[p].fill_(variance**0.5)
        if last.bias in weights:
            _align(weights[last.weight], weights[last.bias], f, y)
    for call in (c for c in calls if any(_is_same(c.input, x) for x in tensors_in(inputs))):
        x, layer = _matrix(call.input, call.layer.in_features), call.layer
        # Unlike the root mean square, this does not take a feature that is rare for a small one.
        top = x.abs().amax(0)
        extent = top * ((x / top) ** 4).mean(0).div((x / top).square().mean(0)).sqrt()
        sizes[layer.weight].div_(extent.nan_to_num(1))
        are_ordinary &= _SMALL <= extent.nan_to_num(0).max().item() <= _LARGE
        if is_untrained and layer is not last and layer.bias in weights:
            _spread(weights[layer.weight], weights[layer.bias], x)
    return Units(scales, start, variance, are_ordinary, is_free)


def _is_same(a: Tensor, b: Tensor) -> bool:
    return (a.numel(), a.dtype) == (b.numel(), b.dtype) and torch.equal(a.flatten(), b.flatten())


def _matrix(tensor: Tensor, columns: int) -> Tensor:
    return widened(tensor.detach()).reshape(-1, columns)


def _is_untrained(graph: Graph) -> bool:
    """Whether it explains little of the targets. False where that cannot be told."""
    f, y = graph.outputs[0], graph.target
    if graph.loss_fn.builtin is functional.mse_loss and f.shape == y.shape:
        f, y = (_matrix(t, t[0].numel()) for t in (f, y))
        return bool((y - f).var(0, correction=0).sum() > y.var(0, correction=0).sum() / 2)
    is_labelled = graph.loss_fn.builtin is functional.cross_entropy and not graph.loss_fn.is_sum
    return is_labelled and f.ndim > 1 and graph.value > math.log(f.shape[1]) / 2


def _align(weight: Tensor, bias: Tensor, outputs: Tensor, targets: Tensor) -> None:
    """Turn the outputs f into af + b, with the a and b that fit best."""
    centred = outputs - outputs.mean(0)
    gain = ((centred * (targets - targets.mean(0))).sum() / centred.square().sum()).nan_to_num(1)
    weight.mul_(gain)
    bias.mul_(gain).add_(targets.mean(0) - gain * outputs.mean(0))


def _spread(weight: Tensor, bias: Tensor, inputs: Tensor) -> None:
    """If the inputs saturate this layer or barely move it, make it see them as if standardised."""
    reach = (inputs @ weight.T + bias).square().mean().sqrt().item()
    motion = (inputs @ weight.T).var(0, correction=0).mean().sqrt().item()
    if reach > _LARGE or 0 < motion < _SMALL / _LARGE:
        sizes = weight.square().mean(0).sqrt() * inputs.std(0, correction=0)
        weight.div_(sizes * math.sqrt(3 * weight.shape[1])).nan_to_num_(0, 0, 0)
        bias.div_(max(bias.abs().max().item(), 1)).sub_(weight @ inputs.mean(0))
