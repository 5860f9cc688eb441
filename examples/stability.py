"""Raise the learning rate of mini-batch training until it breaks, with a monitor watching."""

import torch
from sklearn.datasets import load_digits
from torch import nn

import effsharp

torch.manual_seed(0)
images, labels = load_digits(return_X_y=True)
x, y = torch.tensor(images / 16, dtype=torch.float32), torch.tensor(labels)
model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10))
loss_fn = nn.CrossEntropyLoss(label_smoothing=0.1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 1.003)

monitor = effsharp.Monitor(model, loss_fn, (x[:256], y[:256]), optimizer, every=150)
for _ in range(1651):
    rows = torch.randint(len(x), (16,))
    optimizer.zero_grad()
    loss_fn(model(x[rows]), y[rows]).backward()
    optimizer.step()
    schedule.step()

print(monitor.to_frame()[["step", "loss", "state", "lr", "max_stable_lr", "margin"]])
monitor.plot().savefig("stability.png", dpi=110)
