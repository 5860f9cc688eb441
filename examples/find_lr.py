"""Find the best peak learning rate for 1,000 steps of AdamW on scikit-learn's digits."""

import torch
from sklearn.datasets import load_digits
from torch import nn

import effsharp

torch.manual_seed(0)
images, y = map(torch.tensor, load_digits(return_X_y=True))
x = images.float() / 16
model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Dropout(0.1), nn.Linear(64, 10))
optimizer = torch.optim.AdamW(model.parameters())


def schedule(step: int) -> float:
    """A warm-up of 100 steps, then a linear decay."""
    return min((step + 1) / 100, (1000 - step) / 900)


advice = effsharp.find_lr(
    model, nn.CrossEntropyLoss(), (x, y), optimizer, batch_size=32, steps=1000, schedule=schedule
)
print(advice)
advice.plot().savefig("find_lr.png", dpi=150)
