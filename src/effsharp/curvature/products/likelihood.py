"""One likelihood has one G, wherever the model ends and the loss begins.

G is Jᵀ(∂²L/∂z²)J in the logits z. If the model has applied the softmax or the sigmoid already, the
loss's own second derivative in that output lacks the link's curvature.
"""

import re
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from effsharp.curvature.backward import MaybeTensors, derivative, filled, pull_back
from effsharp.curvature.devices import widest_dtype
from effsharp.curvature.products.inspection import CutFinder, Suspects, nodes_behind
from effsharp.curvature.products.losses import Head
from effsharp.curvature.products.output_use import Use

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
        self.unexplained: list[Tensor] = []
        """Outputs in which the loss is linear or logarithmic, for no link that is known."""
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
        if not f.numel() or not (loss.may_follow_link or loss.may_take_rates):
            return None
        usual = 1 if loss.builtin is functional.nll_loss else -1
        if loss.may_follow_link and (dim := log_softmax_dimension(f, usual)) is not None:
            return dim
        use, metric = Use(self._head, output), None
        if loss.may_follow_link and use.takes_probabilities():
            # Scores that happen to be negative can pass for a sigmoid's logarithm.
            is_score = f.max() <= 0 and _follows_layer(output)
            metric = None if is_score else fisher_diagonal(f, slope)
            # A part of a softmax can pass for a sigmoid whose targets are all 1.
            if metric is not None and not (_normalised(f, -1) is None and _follows_softmax(output)):
                return metric
        if (terms := use.reciprocal_terms()) is not None:
            constant, count = terms
            if not (constant.any() and count.any()):
                self.unexplained += [output] * _may_hide_loss(output)
                return None
            if loss.may_take_rates and constant.min() >= 0:
                return _ratio(constant, f)  # Poisson's ∂L/∂f is w(1 − y/f), its metric w/f
        return metric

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
        dtype: torch.dtype | None = widest_dtype(self._outputs[0].device)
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
    dim = _normalised(p := output.exp(), usual)
    if dim is None and output.ndim > 1 and output.any():  # padded rows may have been zeroed
        is_kept = output.any(usual, keepdim=True)
        dim = _normalised(torch.where(is_kept, p, 1 / output.shape[usual]), usual)
    return dim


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
    return next((dim for dim, total in sums if (total - 1).abs().max() < 10 * _TOLERANCE), None)


def _weight(like: Tensor, slope: Slope, link: Slope, dim: int | None) -> Tensor | None:
    """A cross-entropy alone has ∂L/∂z = wp − c at every z. Three moderate z give w twice."""
    generator = torch.Generator().manual_seed(0)
    pattern = torch.rand(like.shape, generator=generator, device="cpu").to(like)
    if dim is not None:  # so that no two classes have nearly equal logits
        pattern = pattern.argsort(dim).to(like) / (like.shape[dim] - 1)
    points = []
    for shift in (0.0, 0.7, -1.1):
        z = (shift * (1 + pattern)).requires_grad_()
        (gradient,) = torch.autograd.grad(output := link(z), z, slope(output.detach()))
        points.append((gradient, (z.sigmoid() if dim is None else z.softmax(dim)).detach()))
    (g, p), (g_1, p_1), (g_2, p_2) = points
    weight = (g_1 - g) / (p_1 - p)
    if dim is not None:  # a guard in the logarithm shifts the label's own slope most
        weight = weight.nanmedian(dim, keepdim=True).values
    change = g_2 - g
    scale = max(change.abs().max(), g.abs().max())
    fits = change.any() and (change - weight * (p_2 - p)).abs().max() <= 10 * _TOLERANCE * scale
    return weight if fits else None


def _may_hide_loss(output: Tensor) -> bool:
    """Whether the model has applied a link or a loss somewhere. If not, G is truly zero."""
    names = " ".join(type(node).__name__ for node in nodes_behind(output))
    return bool(re.search("Softmax|Log|Sigmoid|Softplus|Loss|Entropy|Pow", names))


def _follows_softmax(output: Tensor) -> bool:
    """Whether the link that lies nearest behind `output` is one."""
    return bool({"Softmax", "Logsumexp"} & _nearest(output, "Softmax|Logsumexp|Sigmoid|Softplus"))


def _follows_layer(output: Tensor) -> bool:
    """Whether no logarithm lies between `output` and a linear layer."""
    found = _nearest(output, "Log|Softplus|[Mm]mBackward|MvBackward|Convolution")
    return bool(found) and not found & {"Log", "Softplus"}


def _nearest(output: Tensor, pattern: str) -> set[str]:
    """The matches among the names of the operations nearest behind `output` that have any."""
    level: set[Any] = {output.grad_fn}
    seen: set[Any] = set()
    while level := level - seen - {None}:
        names = " ".join(type(node).__name__ for node in level)
        if found := re.findall(pattern, names):
            return set(found)
        seen |= level
        level = {following for node in level for following, _ in node.next_functions}
    return set()


def _ratio(above: Tensor, below: Tensor) -> Tensor:
    """Zero where a probability has underflowed, as J is zero there."""
    return torch.where(below > torch.finfo(below.dtype).tiny ** 0.5, above / below, 0)
