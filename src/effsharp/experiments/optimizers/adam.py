"""Adam. Its weight decay is added to the gradient."""

from typing import Any

from effsharp.experiments.optimizers._recipe import AdamLike


class Settings(AdamLike):
    amsgrad: bool = False

    def kind(self) -> Any:
        import torch

        return torch.optim.Adam
