"""Backward passes that keep their graph, and in which None stands for zero."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import get_gradient_edge

from effsharp.curvature.supervision import SUPERVISOR

MaybeTensors = Sequence[Tensor | None]


def pull_back(
    outputs: MaybeTensors,
    inputs: Sequence[Tensor],
    cotangents: MaybeTensors,
    *,
    graph: bool = False,
) -> MaybeTensors:
    """Σ cotangentᵀ ∂output/∂input for each input, where `None` stands for zero throughout."""
    live = [
        (output, cotangent)
        for output, cotangent in zip(outputs, cotangents, strict=True)
        if output is not None and cotangent is not None and output.requires_grad
    ]
    if not live or not inputs:
        return [None] * len(inputs)
    heads, seeds = zip(*live, strict=True)
    options = {"retain_graph": True, "create_graph": graph, "allow_unused": True}
    return _grad(heads, inputs, seeds, **options)


def _grad(heads: Sequence[Tensor], inputs: Sequence[Any], seeds: Any, **options: bool) -> Any:
    if (mode := getattr(SUPERVISOR.get(), "backward_mode", None)) is None:
        return torch.autograd.grad(heads, inputs, seeds, **options)
    # A checkpoint repeats its part of the pass. Given tensors, torch would set the mode aside.
    edges = [list(map(get_gradient_edge, tensors)) for tensors in (heads, inputs)]
    with mode:
        return torch.autograd.grad(edges[0], edges[1], seeds, **options)


def derivative(scalar: Tensor, inputs: Sequence[Tensor], *, graph: bool = False) -> MaybeTensors:
    return pull_back([scalar], inputs, [torch.ones_like(scalar)], graph=graph)


def filled(tensors: MaybeTensors, like: Sequence[Tensor]) -> list[Tensor]:
    return [torch.zeros_like(x) if t is None else t for t, x in zip(tensors, like, strict=True)]
