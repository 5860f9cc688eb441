"""Adam with Nesterov's momentum."""

from typing import Any

from pydantic import NonNegativeFloat

from effsharp.experiments.optimizers._recipe import AdamLike


class Settings(AdamLike):
    momentum_decay: NonNegativeFloat = 0.004
    decoupled_weight_decay: bool = False

    def kind(self) -> Any:
        import torch

        return torch.optim.NAdam
