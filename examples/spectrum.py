"""Compare preconditioners on a small classifier, and draw its spectra. Writes spectrum.png."""

import numpy as np
import torch
from matplotlib import pyplot
from torch import nn

import effsharp

torch.manual_seed(0)
x = torch.randn(128, 8)
y = (x[:, 0] * x[:, 1] > 0).long() + (x[:, 2] > 0).long()
model = nn.Sequential(nn.Linear(8, 24), nn.Tanh(), nn.Linear(24, 3))
loss_fn = nn.CrossEntropyLoss()
optimizer = effsharp.optim.NaturalGradient(model, loss_fn, 0.1, 1e-2, fisher="gauss_newton")
for _ in range(50):
    optimizer.step(x, y)

problem = model, loss_fn, (x, y)
print("sharpness", effsharp.sharpness(*problem, spread=8))
for name in ("empirical_fisher", "gauss_newton", "diagonal_fisher", "kfac"):
    print(name, effsharp.effective_sharpness(*problem, name, damping=1e-2))
print(effsharp.stability_bounds(*problem, damping=1e-2))

operators = {
    "$H$": effsharp.Curvature(*problem),
    "$P^{-1}H$": effsharp.Curvature(*problem, preconditioner=optimizer),
}
figure, axes = pyplot.subplots(1, 2, figsize=(8, 3), sharey=True, layout="constrained")
for panel, (label, operator) in zip(axes, operators.items(), strict=True):
    low, high = operator.smallest()[0].value, operator.largest()[0].value
    points = np.linspace(low - 0.05 * (high - low), high + 0.05 * (high - low), 500)
    panel.semilogy(points, operator.density().smoothed(points))
    panel.set(xlabel=f"eigenvalue of {label}", ylim=(1e-3, 1e2))
    panel.set_title(f"trace {operator.trace().value:.3g}")
axes[0].set_ylabel("density")
figure.savefig("spectrum.png", dpi=150)
