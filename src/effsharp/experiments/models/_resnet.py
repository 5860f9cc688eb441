"""ResNet-18 for 32×32 images (He et al., 2016): a 3×3 stem and no max-pool."""

from torch import Tensor, nn
from torch.nn import functional


def _normalised_conv(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.first = _normalised_conv(inputs, outputs, 3, stride)
        self.second = _normalised_conv(outputs, outputs, 3, 1)
        reshapes = stride != 1 or inputs != outputs
        self.shortcut = _normalised_conv(inputs, outputs, 1, stride) if reshapes else nn.Identity()
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")

    def forward(self, x: Tensor) -> Tensor:
        # Out of place: tools that hook a batch norm's output would misread it after `+=`.
        return functional.relu(self.second(functional.relu(self.first(x))) + self.shortcut(x))


def resnet18(channels: int, classes: int, width: int) -> nn.Sequential:
    """At width 64 it has 11,173,962 parameters. The stem and head keep PyTorch's default start."""
    model = nn.Sequential(_normalised_conv(channels, width, 3, 1), nn.ReLU())
    inputs = width
    for stage in range(4):
        outputs = width * 2**stage
        model.append(ResidualBlock(inputs, outputs, 2 if stage else 1))
        model.append(ResidualBlock(outputs, outputs, 1))
        inputs = outputs
    return model.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, classes)])
