"""RMSprop."""

from typing import Any

from pydantic import PositiveFloat

from effsharp.experiments.optimizers._recipe import Beta, OnGradients


class Settings(OnGradients):
    alpha: Beta = 0.99
    eps: PositiveFloat = 1e-8
    momentum: Beta = 0.0
    centered: bool = False

    def kind(self) -> Any:
        import torch

        return torch.optim.RMSprop
