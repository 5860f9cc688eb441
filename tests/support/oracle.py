"""Dense float64 curvature by the textbook definitions. Shares no code with the library."""

import copy

import numpy as np
import scipy.linalg
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel


def flat(tensors):
    return torch.cat([t.detach().reshape(-1) for t in tensors])


def jacobian(values, parameters, graph=False):
    """One backward pass for each entry of `values`."""

    def gradient(value):
        parts = [None] * len(parameters)
        if value.requires_grad:
            parts = torch.autograd.grad(
                value, parameters, retain_graph=True, create_graph=graph, allow_unused=True
            )
        pairs = zip(parts, parameters, strict=True)
        return torch.cat([(torch.zeros_like(p) if g is None else g).reshape(-1) for g, p in pairs])

    return torch.stack([gradient(value) for value in values.reshape(-1)])


class Oracle:
    """H, G and F of a copy of `model`. `shares(output, y)` gives the ℓᵢ, whose mean is the loss."""

    def __init__(self, model, loss_fn, data, shares=None):
        self.model = copy.deepcopy(model).double()
        self.loss_fn, self.shares = loss_fn, shares
        self.x, self.y = (t.double() if t.is_floating_point() else t for t in data)
        self.parameters = [p for p in self.model.parameters() if p.requires_grad]
        with sdpa_kernel(SDPBackend.MATH):
            self.output = self.model(self.x)
        self.loss = loss_fn(self.output, self.y)

    @property
    def gradient(self):
        return jacobian(self.loss, self.parameters)[0].numpy()

    @property
    def hessian(self):
        return jacobian(jacobian(self.loss, self.parameters, graph=True), self.parameters).numpy()

    @property
    def gauss_newton(self):
        outer = torch.autograd.functional.hessian(
            lambda output: self.loss_fn(output, self.y), self.output.detach()
        )
        inner = jacobian(self.output, self.parameters)
        return (inner.T @ outer.reshape(len(inner), -1) @ inner).numpy()

    @property
    def empirical_fisher(self):
        if self.shares is None:
            pairs = zip(self.output.split(1), self.y.split(1), strict=True)
            shares = torch.stack([self.loss_fn(output, y) for output, y in pairs])
        else:
            shares = self.shares(self.output, self.y)
        rows = jacobian(shares, self.parameters)
        return (rows.T @ rows / len(rows)).numpy()

    @property
    def diagonal_fisher(self):
        return np.diag(np.diag(self.empirical_fisher))

    @property
    def block_fisher(self):
        named = [(n, p) for n, p in self.model.named_parameters() if p.requires_grad]
        layer = np.concatenate([[n.rpartition(".")[0]] * p.numel() for n, p in named])
        return self.empirical_fisher * (layer[:, None] == layer[None, :])

    def damped(self, name, damping):
        matrix = getattr(self, name)
        return matrix + damping * np.eye(len(matrix))

    def eigenvalues(self, metric=None):
        """Of Hv = λPv, ascending."""
        return scipy.linalg.eigh(self.hessian, metric, eigvals_only=True)


def kronecker_block(inputs, gradients, damping):
    """The damped B ⊗ A of a weight and the damped B of its bias, given the undamped A and B."""
    pi = np.sqrt((np.trace(inputs) / len(inputs)) / (np.trace(gradients) / len(gradients)))
    inputs = inputs + pi * np.sqrt(damping) * np.eye(len(inputs))
    gradients = gradients + np.sqrt(damping) / pi * np.eye(len(gradients))
    return np.kron(gradients, inputs), gradients
