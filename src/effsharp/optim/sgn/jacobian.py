"""The outputs and the Jacobian of a model with one output per example."""

from typing import Any

import torch
from torch import Tensor, nn

from effsharp.curvature.preconditioners.per_example import jacobian_rows
from effsharp.curvature.products.batches import Batch
from effsharp.curvature.products.graph import Graph
from effsharp.curvature.products.losses import Loss
from effsharp.curvature.vectors import Layout


def linearise(model: nn.Module, inputs: Any, layout: Layout) -> tuple[Tensor, Tensor]:
    """The B outputs, in the model's precision, and their B × p Jacobian in float64."""
    batch = Batch.of((inputs, None))

    def total(output: Any, _: None) -> Tensor:
        return one_per_example(output, batch.rows, "the model's output").sum()

    with torch.enable_grad():
        graph = Graph.of(model, Loss(total), batch, layout)
        chunks = [
            torch.cat([block.dense().double() for block in rows.blocks], dim=1)
            for rows in jacobian_rows(graph)
        ]
    return graph.outputs[0].detach().flatten(), chunks[0] if len(chunks) == 1 else torch.cat(chunks)


def one_per_example(values: Any, size: int, what: str) -> Tensor:
    """`values` as a vector. Broadcasting (B,) against (B, 1) would give a wrong loss in silence."""
    if not isinstance(values, Tensor):
        raise TypeError(f"{what} must be a tensor, got {type(values).__name__}")
    # A model that ends in squeeze() gives a scalar for a batch of one.
    if (values.shape or (1,)) not in ((size,), (size, 1)):
        raise ValueError(
            f"{what} must have one value per example, so the shape ({size},) or ({size}, 1), "
            f"got {tuple(values.shape)}"
        )
    return values.reshape(size)
