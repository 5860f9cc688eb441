"""Train a classifier with Lightning, and monitor it with one more line.

Needs `pip install ".[lightning]"` in a clone.
"""

import lightning
import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

from effsharp.callbacks import LightningMonitor


class Classifier(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.net = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))

    def training_step(self, batch: list[Tensor]) -> Tensor:
        return nn.functional.cross_entropy(self.net(batch[0]), batch[1])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.02, momentum=0.9)


torch.manual_seed(0)
images, labels = load_digits(return_X_y=True)
digits = TensorDataset(torch.tensor(images / 16, dtype=torch.float32), torch.tensor(labels))

callback = LightningMonitor()
trainer = lightning.Trainer(max_epochs=4, devices=1, callbacks=[callback])
trainer.fit(Classifier(), DataLoader(digits, 32, shuffle=True))

print(callback.monitor.to_frame()[["step", "loss", "state", "lr", "max_stable_lr", "margin"]])
