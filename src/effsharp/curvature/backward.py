"""Backward passes that keep their graph, and in which None stands for zero."""

from collections.abc import Sequence

import torch
from torch import Tensor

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
    return torch.autograd.grad(
        heads, inputs, seeds, retain_graph=True, create_graph=graph, allow_unused=True
    )


def derivative(scalar: Tensor, inputs: Sequence[Tensor], *, graph: bool = False) -> MaybeTensors:
    return pull_back([scalar], inputs, [torch.ones_like(scalar)], graph=graph)


def filled(tensors: MaybeTensors, like: Sequence[Tensor]) -> list[Tensor]:
    return [torch.zeros_like(x) if t is None else t for t, x in zip(tensors, like, strict=True)]
