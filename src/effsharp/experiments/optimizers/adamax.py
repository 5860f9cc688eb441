"""Adam with a running maximum in place of the root mean square."""

from typing import Any

from effsharp.experiments.optimizers._recipe import AdamLike


class Settings(AdamLike):
    def kind(self) -> Any:
        import torch

        return torch.optim.Adamax
