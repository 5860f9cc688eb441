"""ResNet-18 for small images."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import PositiveInt

from effsharp.experiments.components import Model

if TYPE_CHECKING:
    from torch import nn


class Settings(Model):
    takes_images = True
    width: PositiveInt = 64
    """The channels of the first stage. Each of the other three doubles them."""

    def parameter_count(self, inputs: int, outputs: int) -> int:
        """Without torch: the convolutions give w², and the stem, head and batch norms give w."""
        w = self.width
        return 2724 * w**2 + (150 + 9 * inputs + 8 * outputs) * w + outputs

    def build(self, inputs: int, outputs: int) -> nn.Module:
        from effsharp.experiments.resnet import resnet18

        return resnet18(inputs, outputs, self.width)
