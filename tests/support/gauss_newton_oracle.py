"""GaussNewton's documented rule with dense float64 matrices, sharing no code with it."""

from itertools import accumulate, pairwise

import torch
from support.sgn_oracle import moved, weights
from torch import nn


def network(*widths):
    layers = [nn.Linear(a, b) for a, b in pairwise(widths)]
    return nn.Sequential(*[part for layer in layers for part in (layer, nn.Tanh())][:-1]).double()


def jacobian(model, outputs):
    parameters = list(model.parameters())
    rows = [
        torch.autograd.grad(f, parameters, retain_graph=True, materialize_grads=True)
        for f in outputs.flatten()
    ]
    return torch.stack([torch.cat([g.flatten() for g in row]) for row in rows])


def linearised(model, loss_fn, x, y):
    """The loss, g, G and the number of outputs."""
    outputs = model(x)
    rows, point = jacobian(model, outputs), outputs.detach().flatten()

    def head(flat):
        return loss_fn(flat.view_as(outputs), y)

    curvature = torch.autograd.functional.hessian(head, point)
    slopes = torch.autograd.functional.jacobian(head, point)
    return head(point).item(), slopes @ rows, rows.T @ curvature @ rows, len(rows)


def averaged_batches(losses):
    """n at the last of the steps that had these squared errors."""
    *earlier, noise = accumulate(losses, lambda mean, loss: 0.9 * mean + 0.1 * loss)
    return 1 + min(sum(noise / each for each in earlier), len(earlier)) / 15


def dense_run(model, loss_fn, batches, first_damping, *, is_quadratic=True, is_sum=False, lr=1):
    """The last weights, and the last c(M + λI)."""
    theta, earlier = weights(model), None
    identity = torch.eye(len(theta), dtype=torch.float64)
    metric, damping, cut = 0 * identity, first_damping, 10
    losses = []
    for k, (x, y) in enumerate(batches):
        loss, gradient, matrix, rows = linearised(moved(model, theta), loss_fn, x, y)
        units = 1 if earlier is None or is_sum else len(earlier) / len(x)
        is_repeated, earlier = x is earlier, x
        losses.append(loss)
        n = averaged_batches(losses) if is_quadratic else 1 + k / 15
        length = 1 if is_repeated else max(n**0.5, min(k + 1, 4 * len(theta) / rows))
        c = 1 if is_repeated else max(n / length, 1)
        metric = (1 - 1 / length) * units * metric + matrix
        damping = units * damping / cut if k else damping
        most = torch.inf if is_quadratic or is_repeated else abs(loss) / n
        while True:
            step = -lr * torch.linalg.solve(metric + damping * identity, gradient) / c
            predicted = -gradient @ step - step @ matrix @ step / 2
            fall = loss - loss_fn(moved(model, theta + step)(x), y)
            if predicted <= most and fall > predicted / 4:
                break
            damping, cut = 4 * damping, 3
        theta = theta + step
    return theta, c * (metric + damping * identity)
