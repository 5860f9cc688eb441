"""Small seeded models and data, in float64."""

import torch
from torch import nn


def classifier(examples=12, seed=0, hidden=4):
    """A tanh network with 3 inputs and 3 classes, which has 31 weights by default."""
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Linear(3, hidden), nn.Tanh(), nn.Linear(hidden, 3)).double()
    data = torch.randn(examples, 3).double(), torch.randint(3, (examples,))
    return model, nn.CrossEntropyLoss(), data


def regressor(examples=12, seed=0, outputs=2):
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, outputs)).double()
    data = torch.randn(examples, 3).double(), torch.randn(examples, outputs).double()
    return model, nn.MSELoss(), data


class Quadratic(nn.Module):
    """Every output is ½ Σ λᵢθᵢ², so the Hessian of their mean is diag(λ)."""

    def __init__(self, eigenvalues):
        super().__init__()
        self.eigenvalues = torch.as_tensor(eigenvalues, dtype=torch.float64)
        self.weight = nn.Parameter(torch.ones_like(self.eigenvalues))

    def forward(self, x):
        return (self.eigenvalues * self.weight**2).sum().expand(len(x)) / 2


def quadratic(eigenvalues):
    return Quadratic(eigenvalues), lambda output, _: output.mean(), (torch.zeros(1), torch.zeros(1))


def cut(data, *sizes):
    return list(zip(*(tensor.split(sizes) for tensor in data), strict=True))


def train(model, loss_fn, data, optimizer, steps=1):
    for _ in range(steps):
        optimizer.zero_grad()
        loss_fn(model(data[0]), data[1]).backward()
        optimizer.step()
