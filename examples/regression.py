"""Fit a noisy function with stochastic Gauss–Newton."""

import torch
from torch import nn

import effsharp

torch.manual_seed(0)
x = torch.randn(2000, 4)
y = torch.sin(x[:, 0] + x[:, 1]) + 0.1 * torch.randn(2000)
model = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 1))

optimizer = effsharp.optim.SGN(model, damping=10.0)
for _ in range(300):
    batch = torch.randperm(1500)[:16]
    optimizer.step(x[batch], y[batch])

with torch.no_grad():
    error = (model(x[1500:])[:, 0] - y[1500:]).square().mean().sqrt()
print(f"test RMSE {error:.3f}, with noise 0.1; the metric is {optimizer.form}")
