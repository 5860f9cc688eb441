"""The layer that stands out most, by its learning rate or by how much it enlarges its signal."""

import math
import statistics
from collections.abc import Sequence

from torch import nn
from torch.optim import Optimizer

from effsharp.curvature.shares import layer_of

# What an ordinary layer multiplies its signal by. Less than that is no evidence.
_USUAL_GAIN = 1 / 3


def suspect(
    network: nn.Module, optimizers: Sequence[Optimizer], sizes: dict[str, float]
) -> str | float:
    """The one with the largest product of its rate, over the median layer's, and its gain.

    A layer's gain is the size of its output over that of the layer before, or over 1 if that is
    more. It is large if its weights or its inputs are, and not again in the layers that follow.
    """
    gains, before = {}, 1.0
    for name, size in sizes.items():
        if not math.isfinite(size):
            break
        gains[name], before = size / before, max(size, 1.0)
    rates = {}
    for each in optimizers:
        for group in each.param_groups:
            rate = group.get("initial_lr", group.get("lr"))
            rates.update(dict.fromkeys(group["params"], 1.0 if rate is None else float(rate)))
    layers = {
        layer_of(name): rates[p]
        for name, p in network.named_parameters()
        if p.requires_grad and rates.get(p)
    }
    if not layers:
        return math.nan
    usual = statistics.median_low(layers.values())

    def score(layer: str) -> tuple[float, float]:
        gain = gains.get(layer, 0.0)
        return max(layers[layer] / usual, 1) * max(gain, _USUAL_GAIN), gain

    return max(layers, key=score)
