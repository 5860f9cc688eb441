"""The SGN paper's network: no biases, N(0, 1) weights, and each layer scaled by 1/√m."""

from typing import Literal, Self

from pydantic import PositiveInt, model_validator

from effsharp.errors import InputError
from effsharp.experiments.learner import Network
from effsharp.experiments.specs.components import Model


class Settings(Model):
    width: PositiveInt
    depth: PositiveInt = 1
    """The number of hidden layers."""
    activation: Literal["tanh", "sigmoid"] = "tanh"
    symmetric: bool = True
    """Start at the zero function."""

    @model_validator(mode="after")
    def _has_two_halves(self) -> Self:
        if self.symmetric and self.width % 2:
            raise ValueError(f"the symmetric start needs an even width, got {self.width}")
        return self

    def build(self, inputs: int, outputs: int) -> Network:
        from effsharp.sgn_theory.network import Network

        if outputs != 1:
            raise InputError(f"ntk_network has one output, and the data has {outputs}.")
        return Network(inputs, **dict(self))
