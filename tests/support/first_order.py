"""Dense float64 curvature that uses no second derivative of autograd's, and none of the library."""

import copy
import warnings

import numpy as np
import scipy.linalg
import torch
from support.oracle import jacobian

import effsharp

DAMPING = 1e-2
FISHERS = ("empirical_fisher", "gauss_newton")


def differences(gradient, leaves, step=1e-6):
    """The Jacobian of `gradient()` in `leaves`, symmetrised."""
    rows = []
    for entries in (leaf.data.view(-1) for leaf in leaves):
        for index, value in enumerate(entries.tolist()):
            sides = []
            for moved in (value + step, value - step):
                entries[index] = moved
                sides.append(gradient())
            entries[index] = value
            rows.append((sides[0] - sides[1]).numpy() / (2 * step))
    return (np.stack(rows) + np.stack(rows).T) / 2


class FirstOrder:
    """`forward(model)` gives the logits, and `shares(logits)` each example's term of the loss."""

    def __init__(self, model, forward, shares, is_sum=False):
        model = copy.deepcopy(model).double()
        weights = [p for p in model.parameters() if p.requires_grad]
        self.hessian = differences(
            lambda: jacobian(shares(forward(model)).sum(), weights)[0], weights
        )
        logits = forward(model)
        rows = jacobian(shares(logits), weights).numpy()
        self.empirical_fisher = rows.T @ rows * (1 if is_sum else len(rows))
        leaf = logits.detach().clone(memory_format=torch.contiguous_format).requires_grad_()
        metric = differences(lambda: jacobian(shares(leaf).sum(), [leaf])[0], [leaf])
        outer = jacobian(logits, weights).numpy()
        self.gauss_newton = outer.T @ metric @ outer

    def top(self, fisher=None):
        metric = fisher and getattr(self, fisher) + DAMPING * np.eye(len(self.hessian))
        return scipy.linalg.eigh(self.hessian, metric, eigvals_only=True)[-1]

    def check(self, model, loss_fn, data, names=(None, *FISHERS), **options):
        """Each value is right and has converged. Gives where the products came from."""
        for name in names:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "autograd's second derivative")
                found = effsharp.effective_sharpness(model, loss_fn, data, name, DAMPING, **options)
            expected = self.top(name)
            assert found.converged, (name, found)
            assert abs(found.value - expected) <= found.error + 1e-6 * (1 + abs(expected)), (
                name,
                found,
                expected,
            )
        return found.derivatives


def cross_entropies(labels):
    return lambda logits: (
        torch.nn.functional.cross_entropy(logits, labels, reduction="none") / len(labels)
    )
