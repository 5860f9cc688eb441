"""The rate of ruin, from how far the optimizer's latest steps can be stretched.

With d their sum, the scan finds the k at which θ + kd is harmed, for the θ that they began at.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import torch
from torch import Tensor

from effsharp.curvature.products.borrowing.isolation import substituted
from effsharp.curvature.ranks import Ranks
from effsharp.curvature.vectors import is_distributed, local
from effsharp.monitoring.signs.activity import Activity
from effsharp.monitoring.signs.history import History

WINDOW = 4
# Real steps undo part of what those before them did, so a run bears more than a straight line.
# Fitted on the jobs of benchmarks/advice.
_CALIBRATION, _MAX_GROWTH = 1.4, 16
_FIRST_STRETCH, _PRECISION, _MAX_PASSES = 4.0, 2.5, 9


@dataclass
class Window:
    """Steps at `rates` have led from `start` to `end`. Both hold this rank's parts of `weights`."""

    weights: list[Tensor]
    start: list[Tensor]
    end: list[Tensor] = field(default_factory=list)
    rates: list[float] = field(default_factory=list)

    @classmethod
    def opened(cls, weights: list[Tensor]) -> Self:
        return cls(weights, [local(p).detach().clone() for p in weights])

    @classmethod
    def at_rest(cls, weights: list[Tensor]) -> Self:
        values = [local(p).detach() for p in weights]
        return cls(weights, values, values.copy(), [0.0])

    @property
    def rate(self) -> float:
        return sum(self.rates) / len(self.rates) or math.nan

    def add_step(self, rate: float) -> None:
        self.end = [local(p).detach() for p in self.weights]
        self.rates.append(rate)

    def lengths(self, ranks: Ranks) -> dict[Tensor, list[float]]:
        """For each weight, the norms of its move and of its start."""
        pairs = zip(self.start, self.end, strict=True)
        norms = torch.stack([norm for a, b in pairs for norm in (a.dist(b), a.norm())])
        parts = np.array(ranks.gather(norms.view(-1, 2).tolist()))
        return {
            p: np.hypot.reduce(own if is_distributed(p) else own[:1]).tolist()
            for p, own in zip(self.weights, parts.swapaxes(0, 1), strict=True)
        }


def is_resolved(lengths: dict[Tensor, list[float]]) -> bool:
    """Whether the weights have moved by more than their rounding."""
    seen = [
        2 * move > size * torch.finfo(p.dtype).eps for p, (move, size) in lengths.items() if move
    ]
    return 2 * sum(seen) > len(seen)


def stretch(window: Window, now: Activity, history: History, growth: float) -> float:
    """The rate of ruin over the window's mean rate. This uses up `window.start`.

    Harm is a loss above the run's level, or features that have changed by their own length. The
    second bounds a stretch on a plateau, where the loss says nothing. `growth` is the weights'.
    """
    least, level, guess = history.least, history.level, history.limit / window.rate
    held = 0.0

    def harm(k: float) -> float:
        """It is 1 at the limit, and grows about as k²."""
        nonlocal held
        if k != 1:  # where the point would lose its direction
            for point, end in zip(window.start, window.end, strict=True):
                point.lerp_(end, 1 - (k - 1) / (held - 1))
            held = k
        with substituted(zip(window.weights, window.end if k == 1 else window.start, strict=True)):
            loss, change = now.loss_and_change()
        if not math.isfinite(loss):
            return math.inf
        # Early in a sound run, the real steps alone may change the features that much.
        return max((loss - least) / (level - least), min(change, k / 2) ** 2)

    # Fewer steps go less far, as a random walk's do.
    factor = _CALIBRATION * math.sqrt(len(window.rates) / WINDOW)
    # Weights that the run has inflated bear longer steps now than it could have borne throughout.
    factor /= min(max(growth, 1), _MAX_GROWTH) ** 0.25
    k = _crossing(harm, 1 + (guess - 1) / factor if 1.1 < guess < math.inf else _FIRST_STRETCH)
    # Steps that are themselves too long compound.
    return k ** (1 / len(window.rates)) if k < 1 else 1 + factor * (k - 1)


def _crossing(harm: Callable[[float], float], k: float) -> float:
    """Where `harm` passes 1, by interpolation between logarithms. NaN if that is not found."""
    ends: dict[bool, tuple[float, float]] = {}
    least_stride, found = math.log(1.6), math.nan
    for _ in range(_MAX_PASSES):
        # The real steps decide the margin's sign, so the search does not pass over them.
        is_past = k < 1 and True in ends and ends[True][0] > 0
        k = 1 if is_past or abs(k - 1) < 0.05 else k
        x, y = math.log(k), math.log(min(max(harm(k), 1e-2), 1e2))
        ends[y > 0] = x, y
        if len(ends) == 1:
            k = math.exp(x - math.copysign(max(abs(y) / 2 + 0.2, least_stride), y or -1))
            least_stride = min(2 * least_stride, math.log(30))
            continue
        (low, below), (high, above) = ends[False], ends[True]
        share = below / (below - above)
        found = math.exp(low + share * (high - low))
        if high - low <= math.log(_PRECISION):
            break
        k = math.exp(low + min(max(share, 0.3), 0.7) * (high - low))
    return found
