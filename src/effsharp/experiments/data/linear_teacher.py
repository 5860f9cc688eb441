"""Gaussian inputs labelled, without noise, by a random deep linear network."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import PositiveInt

from effsharp.experiments.components import Data

if TYPE_CHECKING:
    from effsharp.experiments.dataset import Dataset


class Settings(Data):
    """y = W_D ⋯ W_1 x with x ~ N(0, I). The inputs are drawn first, then W_1, ..., W_D."""

    losses = ("mse",)
    features: PositiveInt
    depth: PositiveInt
    samples: PositiveInt

    def shape(self) -> tuple[int, int]:
        return self.features, 1

    def load(self) -> Dataset:
        import torch

        from effsharp.experiments.dataset import Dataset

        x = torch.randn(self.samples, self.features)
        y = x.double()
        for outputs in [self.features] * (self.depth - 1) + [1]:
            layer = torch.nn.Linear(self.features, outputs, bias=False)
            # Labels in float64, so that the teacher fits them to either precision's last digit.
            y = y @ layer.weight.detach().double().T
        return Dataset((x, y), source="synthetic")
