"""Adam with decoupled weight decay."""

from typing import Any

from pydantic import NonNegativeFloat

from effsharp.experiments.optimizers._recipe import AdamLike


class Settings(AdamLike):
    amsgrad: bool = False
    weight_decay: NonNegativeFloat = 0.01

    def kind(self) -> Any:
        import torch

        return torch.optim.AdamW
