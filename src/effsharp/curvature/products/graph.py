"""The autograd graph of one batch, and its products with H, G and the empirical Fisher."""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from effsharp.curvature.backward import MaybeTensors, derivative, filled, pull_back
from effsharp.curvature.devices import like
from effsharp.curvature.errors import require_finite_loss, warn
from effsharp.curvature.products.batches import Batch
from effsharp.curvature.products.forward import Forward
from effsharp.curvature.products.inspection import nodes_behind
from effsharp.curvature.products.layers import batch_statistics_layer, called_layers
from effsharp.curvature.products.likelihood import OutputMetric
from effsharp.curvature.products.losses import Head, Loss
from effsharp.curvature.products.trees import tensors_in
from effsharp.curvature.vectors import Layout

_NEED = "G and the Fisher need the loss as a function of the model's outputs, but "


class Graph:
    """One batch's term of the objective: `weight` times its loss.

    With f the model's outputs and J = ∂f/∂θ, both Fishers have the form JᵀMJ. Example i's share
    of the gradient is sᵢ = Jᵢᵀ ∂L/∂fᵢ + p/N, where p is the gradient of any penalty on the weights,
    and F = `fisher_scale` · Σ sᵢsᵢᵀ. N is `examples`, those of all batches.
    `difference_step` is that of `OutputMetric`.
    """

    def __init__(
        self,
        forward: Forward,
        layout: Layout,
        *,
        weight: float = 1.0,
        examples: int | None = None,
        difference_step: float | None = None,
    ) -> None:
        self.model, self.size, self.calls = forward.model, forward.size, forward.calls
        self.layout, self._forward, self._weight = layout, forward, weight
        self.loss_fn, self._output = forward.loss_fn, forward.output
        self._examples, self._difference_step = examples or self.size, difference_step
        self._head = Head(forward.loss_fn, forward.output, forward.batch.target, weight)
        origins = {f: f.grad_fn for f in tensors_in(self._output) if not self.loss_fn.builtin}
        self.loss = self._head.weighted(self._output, forward.batch.target)
        self._is_output_changed = any(f.grad_fn is not before for f, before in origins.items())
        if not self.loss.requires_grad:
            raise ValueError(
                "the loss does not depend on any trainable parameter: is the output detached, "
                "or computed under no_grad?"
            )

    @classmethod
    def of(cls, model: nn.Module, loss: Loss, batch: Batch, layout: Layout) -> "Graph":
        """Of a batch that is all the data, with its layers' calls."""
        graph = cls(Forward(model, loss, batch, None, record=True), layout)
        _ = graph.value  # which must be finite
        return graph

    @property
    def fisher_scale(self) -> int:
        return 1 if self.loss_fn.is_sum else self._examples

    @cached_property
    def value(self) -> float:
        require_finite_loss(value := self.loss.item())
        return value

    def gradient(self) -> Tensor:
        return self.layout.term(derivative(self.loss, self.layout.leaves))

    def hessian(self, vector: Tensor) -> Tensor:
        parts = pull_back(self._gradients, self.layout.leaves, self.layout.seeds(vector))
        return self.layout.term(parts)

    def gauss_newton(self, vector: Tensor, tangents: Sequence[Tensor] | None = None) -> Tensor:
        """`tangents` are Jv, if that is not to come from autograd."""
        return self.vjp(self.output_hessian(tangents or self.jvp(vector)))

    def empirical_fisher(self, vector: Tensor, tangents: Sequence[Tensor] | None = None) -> Tensor:
        residuals, penalty = self.shares
        pairs = zip(residuals, tangents or self.jvp(vector), strict=True)
        along = sum((r * t.reshape(r.shape)).sum(1) for r, t in pairs)
        assert isinstance(along, Tensor)
        if penalty is not None:
            along = along + (penalty * vector).sum()
        along = along * self.fisher_scale
        result = self.vjp([r * along[:, None] for r in residuals])
        return result if penalty is None else result + along.sum() * penalty

    def vjp(self, cotangents: Sequence[Tensor]) -> Tensor:
        """Jᵀu."""
        parts = pull_back(self.outputs, self.layout.leaves, self.like_outputs(cotangents))
        return self.layout.term(parts)

    def jvp(self, vector: Tensor) -> list[Tensor]:
        """Jv, as the derivative of the linear map u ↦ Jᵀu. This reuses the forward pass."""
        dummies, images = self._transpose
        return filled(pull_back(images, dummies, self.layout.seeds(vector)), dummies)

    def output_hessian(self, tangents: Sequence[Tensor]) -> list[Tensor]:
        """Mu, where M is ∂²L/∂f², or the Fisher metric if the model has applied the link."""
        return self.like_outputs(self._metric.times(self.like_outputs(tangents)))

    def like_outputs(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        return [like(t.reshape(f.shape), f) for t, f in zip(tensors, self.outputs, strict=True)]

    def has_rows_by_example(self, tensor: Tensor) -> bool:
        return self._forward.has_rows_by_example(tensor, self.size)

    def by_example(self, tensor: Tensor) -> Tensor:
        """An output-shaped tensor as a matrix with one row per example."""
        if not self.has_rows_by_example(tensor):
            raise ValueError(
                f"an output of shape {tuple(tensor.shape)} cannot be divided among "
                f"{self.size} examples: put the batch dimension first"
            )
        return tensor.reshape(self.size, -1)

    @property
    def outputs(self) -> list[Tensor]:
        """The tensors through which the loss depends on the model."""
        return self._cut[0]

    @property
    def target(self) -> Any:
        return self._forward.batch.target

    @property
    def slopes(self) -> list[Tensor]:
        """∂L/∂f for each of the `outputs`."""
        return self._cut[1]

    def only(self, index: int) -> "Graph":
        """For the Jacobian of one of the `outputs`, each of whose rows counts as an example."""
        part, (outputs, slopes, _) = copy.copy(self), self._cut
        vars(part).pop("_transpose", None)
        part.size, part._cut = len(outputs[index]), ([outputs[index]], [slopes[index]], None)
        return part

    def matching_outputs(self, other: Forward) -> list[Tensor]:
        """The same tensors of another pass over this batch, outside its graph."""
        pairs = dict(zip(tensors_in(self._output), tensors_in(other.output), strict=True))
        return [pairs[f].detach() for f in self.outputs]

    @property
    def has_penalty(self) -> bool:
        """Whether the loss reads the weights themselves. False where that cannot be told."""
        try:
            return self._slopes()[2] is not None
        except (RuntimeError, ValueError):
            return False

    def loss_of_mean_outputs(self) -> float:
        """With each output averaged over the examples, and so blind to the inputs."""
        return self._head.at(
            {f: f.detach().mean(0).expand_as(f).clone() for f in self.outputs}
        ).item()

    def penalty_slopes(self) -> MaybeTensors | None:
        """The gradient of a penalty on the weights, with its graph. None if there is none."""
        if self._cut[2] is None:
            return None
        return derivative(self._head.at({}), self.layout.leaves, graph=True)

    @cached_property
    def shares(self) -> tuple[list[Tensor], Tensor | None]:
        """∂L/∂f with a row per example, and p/N if the loss has a penalty."""
        if (name := batch_statistics_layer(self.model)) is not None:
            raise ValueError(
                f"per-example gradients are undefined while batch norm ({name}) mixes the "
                "examples. Call model.eval() first, or use 'gauss_newton', 'kfac' or an optimizer."
            )
        _, residuals, penalty = self._cut
        return [self.by_example(r) for r in residuals], penalty

    def require_function_of_outputs(self, needs_metric: bool) -> None:
        """Refuse a loss whose G or F would depend on where the model ends and the loss begins."""
        penalty, fault = self._cut[2], None
        if penalty is not None and not self._is_penalty():
            fault = "loss_fn calls the model too, or mixes its weights or attributes with the data"
        elif needs_metric and len(unexplained := self._metric.unexplained) == len(self.outputs):
            fault = "loss_fn only adds up outputs, or their logarithms, that are no distribution"
        elif needs_metric and unexplained:
            warn("G leaves out the curvature of an output that loss_fn only adds up")
        if fault:
            raise ValueError(
                f"{_NEED}{fault}. Let forward return the logits, a tensor for each head, and let "
                "loss_fn use nothing else but a penalty on the weights."
            )

    def _is_penalty(self) -> bool:
        """Whether the part of the gradient that bypasses the outputs is the same for any data."""
        leaves = {f: f.detach().requires_grad_() for f in self.outputs}
        with called_layers(self.model) as called:
            loss = self._head.at(leaves)
        shared = nodes_behind(loss) & nodes_behind(*self.outputs)
        weights = [vars(module).get("weight") for module in self.model.modules()]
        shared -= nodes_behind(*(w for w in weights if isinstance(w, Tensor)))  # pruned or normed
        if called or any(node.name() != "torch::autograd::AccumulateGrad" for node in shared):
            return False
        direct = derivative(loss, self.layout.leaves, graph=True)
        seeds = [part if part is None else part.detach() for part in direct]
        mixed = pull_back(direct, list(leaves.values()), seeds)
        return not any(part is not None and part.any() for part in mixed)

    @cached_property
    def _gradients(self) -> MaybeTensors:
        gradients = derivative(self.loss, self.layout.leaves, graph=True)
        self.layout.prepare_products(self.loss, gradients)
        return gradients

    def _slopes(self) -> tuple[list[Tensor], list[Tensor], Tensor | None]:
        """Cut the graph at the model's output, which separates ∂L/∂f from a penalty's gradient."""
        leaves = {
            f: f.detach().requires_grad_() for f in tensors_in(self._output) if f.requires_grad
        }
        slopes = derivative(self._head.at(leaves), [*leaves.values(), *self.layout.leaves])
        used = {f: r for f, r in zip(leaves, slopes, strict=False) if r is not None}
        direct, penalty = slopes[len(leaves) :], None
        if any(part is not None for part in direct):
            penalty = self.layout.flatten(direct) / (self._weight * self._examples)
        return list(used), list(used.values()), penalty

    @cached_property
    def _cut(self) -> tuple[list[Tensor], list[Tensor], Tensor | None]:
        if self._is_output_changed:
            raise ValueError(f"{_NEED}loss_fn changes those in place. Let it work on a copy.")
        remedy = "Compute those terms inside the model's forward, and return them."
        try:
            outputs, slopes, penalty = self._slopes()
        except torch.OutOfMemoryError:
            raise
        except (RuntimeError, TypeError) as error:
            raise ValueError(
                f"{_NEED}loss_fn differentiates through the model. {remedy}"
            ) from error
        if not outputs or any(f.ndim == 0 for f in outputs):
            raise ValueError(
                "G and the Fisher need the model's outputs for each example, but the loss is "
                "computed inside the model. Let loss_fn compute it from the logits."
            )
        return outputs, slopes, penalty

    @cached_property
    def _metric(self) -> OutputMetric:
        return OutputMetric(self._head, self.outputs, self._difference_step)

    @cached_property
    def _transpose(self) -> tuple[list[Tensor], MaybeTensors]:
        dummies = [torch.zeros_like(f, requires_grad=True) for f in self.outputs]
        return dummies, pull_back(self.outputs, self.layout.leaves, dummies, graph=True)
