"""The autograd graph of one batch, and its products with H, G and the empirical Fisher."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from effsharp.curvature.errors import require_finite_loss
from effsharp.curvature.products.batches import Batch
from effsharp.curvature.products.layers import batch_statistics_layer, recording
from effsharp.curvature.products.losses import Loss
from effsharp.curvature.products.trees import map_tensors
from effsharp.curvature.vectors import Layout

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


class Graph:
    """One batch's term of the objective: `weight` times its loss.

    With f the model's outputs and J = ∂f/∂θ, both Fishers have the form JᵀMJ. Example i's share
    of the gradient is sᵢ = Jᵢᵀ ∂L/∂fᵢ + p/n, where p is the gradient of any penalty on the weights,
    and F = `fisher_scale` · Σ sᵢsᵢᵀ.
    """

    def __init__(
        self,
        model: nn.Module,
        loss: Loss,
        batch: Batch,
        layout: Layout,
        *,
        weight: float = 1.0,
        examples: int | None = None,
        record: bool = False,
    ) -> None:
        self.model, self.layout, self.size = model, layout, batch.size
        self.fisher_scale = 1 if loss.is_sum else examples or batch.size
        self._loss_fn, self._target, self._weight = loss, batch.target, weight
        with recording(model) if record else nullcontext() as self.calls:
            self._output = batch.forward(model)
        self.loss = self._weighted(loss(self._output, batch.target))
        self.value = self.loss.item()
        require_finite_loss(self.value)
        if not self.loss.requires_grad:
            raise ValueError(
                "the loss does not depend on any trainable parameter: is the output detached, "
                "or computed under no_grad?"
            )

    def gradient(self) -> Tensor:
        return self.layout.flatten(derivative(self.loss, self.layout.parameters))

    def hessian(self, vector: Tensor) -> Tensor:
        parts = pull_back(self._gradients, self.layout.parameters, self.layout.split(vector))
        return self.layout.flatten(parts)

    def gauss_newton(self, vector: Tensor) -> Tensor:
        return self.vjp(self.output_hessian(self._jvp(vector)))

    def empirical_fisher(self, vector: Tensor) -> Tensor:
        residuals, penalty = self.shares
        tangents = self._jvp(vector)
        along = sum(
            (r * t.reshape(r.shape)).sum(1) for r, t in zip(residuals, tangents, strict=True)
        )
        assert isinstance(along, Tensor)
        if penalty is not None:
            along = along + (penalty * vector).sum()
        along = along * self.fisher_scale
        result = self.vjp([r * along[:, None] for r in residuals])
        return result if penalty is None else result + along.sum() * penalty

    def vjp(self, cotangents: Sequence[Tensor]) -> Tensor:
        """Jᵀu."""
        parts = pull_back(self.outputs, self.layout.parameters, self.like_outputs(cotangents))
        return self.layout.flatten(parts)

    def output_hessian(self, tangents: Sequence[Tensor]) -> list[Tensor]:
        """(∂²L/∂f²) u."""
        leaves, slopes = self._output_slopes
        return _filled(pull_back(slopes, leaves, self.like_outputs(tangents)), leaves)

    def like_outputs(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        return [t.reshape(f.shape).to(f.dtype) for t, f in zip(tensors, self.outputs, strict=True)]

    def by_example(self, tensor: Tensor) -> Tensor:
        """An output-shaped tensor as a matrix with one row per example."""
        flattened = tensor.ndim <= 2 and len(tensor) % self.size == 0
        if len(tensor) != self.size and not flattened:
            raise ValueError(
                f"an output of shape {tuple(tensor.shape)} cannot be divided among "
                f"{self.size} examples: put the batch dimension first"
            )
        return tensor.reshape(self.size, -1)

    @property
    def outputs(self) -> list[Tensor]:
        """The tensors through which the loss depends on the model."""
        return self._cut[0]

    @cached_property
    def shares(self) -> tuple[list[Tensor], Tensor | None]:
        """∂L/∂f with a row per example, and p/n if the loss has a penalty."""
        if (name := batch_statistics_layer(self.model)) is not None:
            raise ValueError(
                f"per-example gradients are undefined while batch norm ({name}) mixes the "
                "examples. Call model.eval() first, or use 'gauss_newton', 'kfac' or an optimizer."
            )
        _, residuals, penalty = self._cut
        return [self.by_example(r) for r in residuals], penalty

    def _weighted(self, loss: Tensor) -> Tensor:
        return loss if self._weight == 1 else loss * self._weight

    @cached_property
    def _gradients(self) -> MaybeTensors:
        return derivative(self.loss, self.layout.parameters, graph=True)

    def _detached_output(self) -> tuple[Any, dict[Tensor, Tensor]]:
        leaves: dict[Tensor, Tensor] = {}

        def detach(tensor: Tensor) -> Tensor:
            if not tensor.requires_grad:
                return tensor
            return leaves.setdefault(tensor, tensor.detach().requires_grad_())

        return map_tensors(detach, self._output), leaves

    @cached_property
    def _cut(self) -> tuple[list[Tensor], list[Tensor], Tensor | None]:
        """Cut the graph at the model's output, which separates ∂L/∂f from a penalty's gradient."""
        output, leaves = self._detached_output()
        loss = self._weighted(self._loss_fn(output, self._target))
        slopes = derivative(loss, [*leaves.values(), *self.layout.parameters])
        used = {f: r for f, r in zip(leaves, slopes, strict=False) if r is not None}
        if not used or any(f.ndim == 0 for f in used):
            raise ValueError(
                "G and the Fisher need the model's outputs for each example, but the loss is "
                "computed inside the model. Let loss_fn compute it from the logits."
            )
        direct = slopes[len(leaves) :]
        has_penalty = any(part is not None for part in direct)
        penalty = self.layout.flatten(direct) / self.size if has_penalty else None
        return list(used), list(used.values()), penalty

    @cached_property
    def _output_slopes(self) -> tuple[list[Tensor], MaybeTensors]:
        output, leaves = self._detached_output()
        used = [leaves[f] for f in self.outputs]
        loss = self._weighted(self._loss_fn.likelihood(output, self._target))
        return used, derivative(loss, used, graph=True)

    @cached_property
    def _transpose(self) -> tuple[list[Tensor], MaybeTensors]:
        dummies = [torch.zeros_like(f, requires_grad=True) for f in self.outputs]
        return dummies, pull_back(self.outputs, self.layout.parameters, dummies, graph=True)

    def _jvp(self, vector: Tensor) -> list[Tensor]:
        """Jv, as the derivative of the linear map u ↦ Jᵀu. This reuses the forward pass."""
        dummies, images = self._transpose
        return _filled(pull_back(images, dummies, self.layout.split(vector)), dummies)


def _filled(tensors: MaybeTensors, like: Sequence[Tensor]) -> list[Tensor]:
    return [torch.zeros_like(x) if t is None else t for t, x in zip(tensors, like, strict=True)]
