"""Watch Adam reach its own edge of stability. Writes edge_of_stability.png."""

import torch
from torch import nn

import effsharp

torch.manual_seed(0)
x = torch.linspace(-1, 1, 64)[:, None]
y = torch.sin(8 * x)
model = nn.Sequential(nn.Linear(1, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1))
loss_fn = nn.MSELoss()
optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)

monitor = effsharp.Monitor(model, loss_fn, (x, y), optimizer, every=20)

for _ in range(1500):
    optimizer.zero_grad()
    loss_fn(model(x), y).backward()
    optimizer.step()

columns = ["step", "loss", "sharpness", "s_eff", "threshold", "max_stable_lr"]
print(monitor.to_frame()[columns].iloc[::8].to_string(index=False))
monitor.plot().savefig("edge_of_stability.png", dpi=150)
