"""Put a checkpoint on a page, and draw parts of it. Writes checkpoint.html and pictures.png."""

import torch
from matplotlib import pyplot
from torch import nn

import effsharp

torch.manual_seed(0)
x = torch.randn(256, 8)
y = (x[:, 0] * x[:, 1] > 0).long() + (x[:, 2] > 0).long()
model = nn.Sequential(nn.Linear(8, 24), nn.Tanh(), nn.Linear(24, 24), nn.Tanh(), nn.Linear(24, 3))
loss_fn, optimizer = nn.CrossEntropyLoss(), torch.optim.AdamW(model.parameters(), 0.01)
for _ in range(60):
    optimizer.zero_grad()
    loss_fn(model(x), y).backward()
    optimizer.step()

page = effsharp.report(model, loss_fn, (x, y), optimizer)
page.save("checkpoint.html")
print(page)

hessian = effsharp.Curvature(model, loss_fn, (x, y))
figure, axes = pyplot.subplots(2, 2, figsize=(9, 6.4), layout="constrained")
print(top := hessian.largest(5))
top.plot(axes[0, 0])
hessian.density().plot(axes[0, 1])
top[0].shares.plot(axes[1, 0])
print(plane := effsharp.landscape(model, loss_fn, (x, y), radius=0.5))
plane.plot(axes[1, 1])
figure.savefig("pictures.png", dpi=100)
