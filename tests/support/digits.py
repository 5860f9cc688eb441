"""Short runs of a small network on scikit-learn's digits."""

import torch
from sklearn.datasets import load_digits
from torch import nn

import effsharp

X, Y = map(torch.tensor, load_digits(return_X_y=True))
X, LOSS = X.float() / 16, nn.CrossEntropyLoss()


def network():
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 10)
    )


def watched(
    kind, lr, model=None, loss_fn=LOSS, *, eigenvalues=False, before_step=id, clip=None, **settings
):
    """The monitor of 101 steps on batches of 32, with a row at every 20th."""
    model, order = network() if model is None else model, torch.Generator().manual_seed(0)
    optimizer, probe = kind(model.parameters(), lr, **settings), (X[:128], Y[:128])
    with effsharp.Monitor(model, loss_fn, probe, optimizer, 20, eigenvalues=eigenvalues) as monitor:
        for step in range(101):
            before_step(step)
            rows = torch.randint(len(X), (32,), generator=order)
            optimizer.zero_grad()
            loss_fn(model(X[rows]), Y[rows]).backward()
            if clip:
                nn.utils.clip_grad_norm_(model.parameters(), clip)
            optimizer.step()
    return monitor
