"""Eq. 4 with dense float64 matrices, sharing no code with the optimizer."""

import copy

import torch
from scipy.optimize import brentq
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from effsharp.sgn_theory.network import Network


def weights(model):
    return parameters_to_vector(model.parameters()).detach().clone()


def moved(model, vector):
    model = copy.deepcopy(model)
    vector_to_parameters(vector.clone(), model.parameters())
    return model


def outputs_and_jacobian(model, x):
    outputs, parameters = model(x).flatten(), list(model.parameters())
    rows = [torch.autograd.grad(f, parameters, retain_graph=True) for f in outputs]
    return outputs.detach(), torch.stack([torch.cat([g.flatten() for g in row]) for row in rows])


def nearest(matrix, offset, radius):
    if radius is None or offset.norm() <= radius:
        return offset
    values, vectors = torch.linalg.eigh(matrix)

    def point(mu):
        return vectors @ (offset @ vectors * values / (values + mu))

    top = (values[-1] * offset.norm() / radius).item()
    return point(brentq(lambda mu: point(mu).norm().item() - radius, 0, top, xtol=1e-15))


def dense_path(model, batches, lr=2.0, alpha=1.0, damping=1.0, radius=None, slope=torch.sub):
    """The iterates w₀ … w_k, and the last H."""
    path = [weights(model)]
    metric = damping * torch.eye(len(path[0]), dtype=torch.float64)
    for x, y in batches:
        outputs, jacobian = outputs_and_jacobian(moved(model, path[-1]), x)
        metric = metric + alpha * jacobian.T @ jacobian
        free = path[-1] - lr * torch.linalg.solve(metric, jacobian.T @ slope(outputs, y))
        path.append(path[0] + nearest(metric, free - path[0], radius))
    return torch.stack(path), metric


def problem(seed=0, steps=6, batch=4, width=6, **network):
    torch.manual_seed(seed)
    x = torch.nn.functional.normalize(torch.randn(steps, batch, 3, dtype=torch.float64), dim=2)
    y = 0.5 * torch.sin(2 * x[..., 0] + x[..., 1]) + 0.1 * torch.randn(steps, batch)
    return Network(3, width, **network).double(), list(zip(x, y, strict=True))
