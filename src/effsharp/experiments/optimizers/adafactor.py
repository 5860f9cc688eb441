"""PyTorch's Adafactor, whose `lr` is relative to the size of the weights."""

from typing import Any

from pydantic import NonPositiveFloat

from effsharp.experiments.optimizers._recipe import OnGradients


class Settings(OnGradients):
    beta2_decay: NonPositiveFloat = -0.8

    def kind(self) -> Any:
        import torch

        return torch.optim.Adafactor
