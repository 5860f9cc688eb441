"""Points on the unit sphere, labelled without noise by a function of Corollary 1's NTK class."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from effsharp.experiments.dataset import Dataset
from effsharp.experiments.specs.components import Data

if TYPE_CHECKING:
    from effsharp.sgn_theory.ntk_target import NTKTarget


class Settings(Data):
    """`readout` and `hidden` are the transport's bounds v̄_c and v̄_W. See `NTKTarget`."""

    features: int = Field(ge=2)
    samples: PositiveInt
    readout: PositiveFloat
    hidden: PositiveFloat
    frequency: float = Field(gt=0, le=4)  # the quadrature resolves no more
    activation: Literal["tanh", "sigmoid"] = "tanh"

    def shape(self) -> tuple[int, int]:
        return self.features, 1

    def target(self) -> NTKTarget:
        from effsharp.sgn_theory.ntk_target import NTKTarget

        return NTKTarget(self.readout, self.hidden, self.frequency, self.activation)

    def load(self) -> Dataset:
        import torch

        x = torch.nn.functional.normalize(torch.randn(self.samples, self.features).double())
        return Dataset((x, self.target()(x)[:, None]), "synthetic")
