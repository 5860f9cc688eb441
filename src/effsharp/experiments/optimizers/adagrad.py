"""AdaGrad."""

from typing import Any

from pydantic import PositiveFloat

from effsharp.experiments.optimizers._recipe import OnGradients


class Settings(OnGradients):
    eps: PositiveFloat = 1e-10

    def kind(self) -> Any:
        import torch

        return torch.optim.Adagrad
