"""Gradient descent, full-batch or stochastic."""

from typing import Any, Self

from pydantic import model_validator

from effsharp.experiments.optimizers._recipe import Beta, OnGradients


class Settings(OnGradients):
    """Clip the gradient, add weight decay, apply momentum, and step by η_t."""

    momentum: Beta = 0.0
    nesterov: bool = False
    dampening: Beta = 0.0

    @model_validator(mode="after")
    def _has_one_kind_of_momentum(self) -> Self:
        if self.nesterov and (self.dampening or not self.momentum):
            raise ValueError("nesterov needs a momentum, and no dampening")
        return self

    def kind(self) -> Any:
        import torch

        return torch.optim.SGD
