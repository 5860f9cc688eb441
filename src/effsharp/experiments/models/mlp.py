"""A fully connected network; with the identity as its activation, a deep linear network."""

from itertools import pairwise
from typing import Literal

from pydantic import PositiveInt

from effsharp.experiments.learner import Network
from effsharp.experiments.specs.components import Model


class Settings(Model):
    depth: PositiveInt
    """The number of weight matrices."""
    activation: Literal["identity", "tanh", "relu", "gelu"]
    width: PositiveInt | None = None
    """Of the hidden layers; by default, the number of inputs."""
    bias: bool = True
    draw: PositiveInt = 1
    """Which of the seed's successive initialisations to keep."""

    def layer_shapes(self, inputs: int, outputs: int) -> list[tuple[int, int]]:
        return list(pairwise([inputs, *[self.width or inputs] * (self.depth - 1), outputs]))

    def build(self, inputs: int, outputs: int) -> Network:
        from torch import nn

        shapes = self.layer_shapes(inputs, outputs)
        for _ in range(self.draw):
            layers = [nn.Linear(*shape, bias=self.bias) for shape in shapes]
        activations = {"tanh": nn.Tanh, "relu": nn.ReLU, "gelu": nn.GELU}
        model = nn.Sequential(layers[0])
        for layer in layers[1:]:
            if self.activation != "identity":
                model.append(activations[self.activation]())
            model.append(layer)
        return model
