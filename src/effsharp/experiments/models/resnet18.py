"""ResNet-18 for small images."""

from pydantic import PositiveInt

from effsharp.experiments.learner import Network
from effsharp.experiments.specs.components import Model


class Settings(Model):
    takes_images = True
    width: PositiveInt = 64
    """The channels of the first stage. Each of the other three doubles them."""

    def parameter_count(self, inputs: int, outputs: int) -> int:
        """Without torch: the convolutions give w², and the stem, head and batch norms give w."""
        w = self.width
        return 2724 * w**2 + (150 + 9 * inputs + 8 * outputs) * w + outputs

    def build(self, inputs: int, outputs: int) -> Network:
        from effsharp.experiments.models._resnet import resnet18

        return resnet18(inputs, outputs, self.width)
