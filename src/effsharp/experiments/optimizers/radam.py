"""Rectified Adam."""

from typing import Any

from effsharp.experiments.optimizers._recipe import AdamLike


class Settings(AdamLike):
    decoupled_weight_decay: bool = False

    def kind(self) -> Any:
        import torch

        return torch.optim.RAdam
