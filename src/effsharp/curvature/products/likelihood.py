"""One likelihood has one G, wherever the model ends and the loss begins.

G is Jᵀ(∂²L/∂z²)J in the logits z. If the model has applied the softmax or the sigmoid already, the
loss's own second derivative in that output lacks the link's curvature.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

import torch
from torch import Tensor
from torch.nn import functional

from effsharp.curvature.backward import MaybeTensors, derivative, filled, pull_back
from effsharp.curvature.products.inspection import CutFinder, Suspects
from effsharp.curvature.products.losses import Head

Slope = Callable[[Tensor], Tensor]
# Loose enough for a loss that guards its logarithm with a small constant or a clamp.
_TOLERANCE = 1e-3


class OutputMetric:
    """The M of G = JᵀMJ: ∂²L/∂f², with the curvature of any link that the model has applied.

    With a `difference_step`, and a loss that autograd cannot be trusted with, it is a difference of
    slopes over that multiple of the usual step.
    """

    def __init__(self, head: Head, outputs: list[Tensor], difference_step: float | None) -> None:
        self._head, self._outputs = head, outputs
        self._links = list(map(self._link, outputs))
        needs_differences = difference_step and not head.loss.builtin and self._suspects()
        self._difference_step = difference_step if needs_differences else None

    def times(self, tangents: Sequence[Tensor]) -> list[Tensor]:
        if self._difference_step is None:
            leaves, slopes = self._slopes
            return filled(pull_back(slopes, leaves, tangents), leaves)
        dtype, step = self._precision
        h = self._difference_step * step / (max(u.abs().max().item() for u in tangents) or 1.0)
        sides = []
        for signed in (h, -h):
            pairs = zip(self._leaves(dtype), tangents, strict=True)
            moved = [f.add(u, alpha=signed) for f, u in pairs]
            sides.append(filled(derivative(self._potential(moved), moved), moved))
        return [(up - down) / (2 * h) for up, down in zip(*sides, strict=True)]

    def _link(self, output: Tensor) -> int | Tensor | None:
        """The dimension of its log-softmax, or its Fisher metric, or neither."""

        def slope(values: Tensor) -> Tensor:
            leaf = values.requires_grad_()
            return filled(derivative(self._head.at({output: leaf}), [leaf]), [leaf])[0]

        f, loss = output.detach(), self._head.loss
        if loss.takes_rates:  # ∂L/∂f = w(1 − y/f), and the metric is w/f
            return _ratio(2 * slope(torch.full_like(f, 2)) - slope(torch.ones_like(f)), f)
        if not loss.may_follow_link or not f.numel():
            return None
        dim = log_softmax_dimension(f, 1 if loss.builtin is functional.nll_loss else -1)
        return fisher_diagonal(f, slope) if dim is None else dim

    def _suspects(self) -> Suspects:
        """Those of the loss alone."""
        leaves = self._leaves()
        with CutFinder(suspects := Suspects()):
            value = self._head.at(dict(zip(self._outputs, leaves, strict=True)))
        suspects.add_graph(value)
        return suspects

    def _leaves(self, dtype: torch.dtype | None = None) -> list[Tensor]:
        return [f.detach().to(dtype or f.dtype).requires_grad_() for f in self._outputs]

    def _potential(self, leaves: Sequence[Tensor]) -> Tensor:
        """A function of the outputs whose second derivative is M."""
        values, quadratics = {}, []
        for output, leaf, link in zip(self._outputs, leaves, self._links, strict=True):
            if isinstance(link, Tensor):
                quadratics.append((link * (leaf - output.detach()).square()).sum() / 2)
            else:
                values[output] = leaf if link is None else leaf.log_softmax(link)
        return sum(quadratics, self._head.at(values))

    @cached_property
    def _slopes(self) -> tuple[list[Tensor], MaybeTensors]:
        leaves = self._leaves()
        return leaves, derivative(self._potential(leaves), leaves, graph=True)

    @cached_property
    def _precision(self) -> tuple[torch.dtype | None, float]:
        """The widest that the loss runs in, and the step that balances rounding and truncation."""
        dtype: torch.dtype | None = torch.float64
        try:
            value = self._potential(self._leaves(dtype))
        except RuntimeError:  # the loss holds tensors of its own, or has no such kernel
            value = self._potential(self._leaves(dtype := None))
        size = max(1.0, *(f.abs().max().item() for f in self._outputs))
        return dtype, (torch.finfo(value.dtype).eps * size) ** (1 / 3)


def log_softmax_dimension(output: Tensor, usual: int) -> int | None:
    """The dimension along which `output` holds log-probabilities, if there is one."""
    if output.max() > _TOLERANCE:
        return None
    return _normalised(output.exp(), usual)


def fisher_diagonal(output: Tensor, slope: Slope) -> Tensor | None:
    """The m with G = Jᵀ diag(m) J, if the loss is a cross-entropy of these probabilities.

    `slope` gives ∂L/∂output at any output. With w the weight of each distribution, m is w/p for a
    softmax, w/(p(1 − p)) for a sigmoid, and wp/(1 − p) for a sigmoid's logarithm.
    """
    least, largest = output.aminmax()
    if largest <= 0:
        p, weight = output.exp(), _weight(output, slope, functional.logsigmoid, None)
        return None if weight is None else _ratio(weight * p, -output.expm1())
    if least < 0 or largest > 1:
        return None
    if (dim := _normalised(output, -1)) is not None:
        weight = _weight(output, slope, partial(torch.softmax, dim=dim), dim)
        if weight is not None:
            return _ratio(weight, output)
    weight = _weight(output, slope, torch.sigmoid, None)
    return None if weight is None else _ratio(weight, output * (1 - output))


def _normalised(p: Tensor, usual: int) -> int | None:
    dims = [usual, *range(1, p.ndim)] if p.ndim > 1 else [0]
    sums = ((dim, p.sum(dim)) for dim in dims if p.shape[dim] > 1)
    return next((dim for dim, total in sums if (total - 1).abs().max() < _TOLERANCE), None)


def _weight(like: Tensor, slope: Slope, link: Slope, dim: int | None) -> Tensor | None:
    """A cross-entropy alone has ∂L/∂z = wp − c at every z. Three moderate z give w twice."""
    generator = torch.Generator().manual_seed(0)
    pattern = torch.rand(like.shape, generator=generator).to(like)
    if dim is not None:  # so that no two classes have nearly equal logits
        pattern = pattern.argsort(dim).to(like) / (like.shape[dim] - 1)
    points = []
    for shift in (0.0, 0.7, -1.1):
        z = (shift * (1 + pattern)).requires_grad_()
        (gradient,) = torch.autograd.grad(output := link(z), z, slope(output.detach()))
        points.append((gradient, (z.sigmoid() if dim is None else z.softmax(dim)).detach()))
    (g, p), (g_1, p_1), (g_2, p_2) = points
    along, square = (g_1 - g) * (p_1 - p), (p_1 - p).square()
    weight = along / square if dim is None else along.sum(dim, True) / square.sum(dim, True)
    scale = (g_2 - g).abs().max()
    fits = scale > 0 and (g_2 - g - weight * (p_2 - p)).abs().max() <= 10 * _TOLERANCE * scale
    return weight if fits else None


def _ratio(above: Tensor, below: Tensor) -> Tensor:
    """Zero where a probability has underflowed, as J is zero there."""
    return torch.where(below > torch.finfo(below.dtype).tiny ** 0.5, above / below, 0)
