"""Whether a gradient is zero as far as rounding can tell, in any units."""

import math
from dataclasses import dataclass

from torch import Tensor

from effsharp.curvature.devices import read, widened
from effsharp.curvature.products.graph import Graph

# The rounding of the outputs is taken to be within this many times its estimate.
_SAFETY = 8


def output_size(graph: Graph) -> float:
    """fᵀMf."""
    outputs = [f.detach() for f in graph.outputs]
    pairs = zip(outputs, graph.output_hessian(outputs), strict=True)
    return sum(read([(widened(f) * widened(image)).sum() for f, image in pairs]))


@dataclass(frozen=True)
class Slope:
    """Of a loss at some weights.

    Attributes:
        gain: The most that one weight alone could lower it by: max gⱼ²/2Gⱼⱼ.
        size: The outputs' and the weights' parts in the residuals, (fᵀMf + Σ Gⱼⱼθⱼ²)^½.
        eps: Of their precision.
    """

    loss: float
    gain: float
    size: float
    eps: float

    @classmethod
    def of(
        cls,
        loss: float,
        gradient: Tensor,
        diagonal: Tensor,
        weights: Tensor,
        outputs: float,
        eps: float,
    ) -> "Slope":
        """`outputs` is fᵀMf."""
        gains = (gradient / diagonal.sqrt()).square().masked_fill(gradient == 0, 0)
        size = math.sqrt(max(outputs, 0) + (diagonal.sqrt() * weights).square().sum().item())
        # Weights that cancel each other must not make a poor fit pass for an exact one. Where the
        # outputs are the residuals themselves, there is no size to compare with.
        if outputs > 0 and not math.isclose(outputs, 2 * loss, rel_tol=1e-3):
            size = min(size, math.sqrt(outputs) * eps**-0.75 / _SAFETY)
        return cls(abs(loss), gains.max().item() / 2, size, eps)

    @property
    def floor(self) -> float:
        """The loss that rounding leaves of an exact fit."""
        return (_SAFETY * self.eps * self.size) ** 2 / 2

    @property
    def noise(self) -> float:
        """The least change of the loss that can be seen."""
        blur = self.eps * self.size
        return self.eps * self.loss + blur * math.sqrt(2 * self.loss) + blur**2

    @property
    def is_flat(self) -> bool:
        """Where the loss is all rounding, a slope that it hides need not be small."""
        return self.gain <= min(1000 * self.noise, math.sqrt(self.eps) * self.loss + self.floor)
