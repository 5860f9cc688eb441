"""Compare preconditioners on a small classifier, and draw its spectra. Writes spectrum.png."""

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

figure, axes = pyplot.subplots(1, 2, figsize=(8, 3), layout="constrained")
for panel, preconditioner in zip(axes, (None, optimizer), strict=True):
    operator = effsharp.Curvature(*problem, preconditioner=preconditioner)
    operator.density().plot(panel)
    low, trace = operator.smallest()[0].value, operator.trace().value
    panel.set_title(f"smallest {low:.3g}, trace {trace:.3g}")
figure.savefig("spectrum.png", dpi=150)
