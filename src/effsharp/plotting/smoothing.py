"""A quadrature rule as a curve."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]


def smoothed(nodes: Array, weights: Array, points: ArrayLike, width: float | None = None) -> Array:
    """Σ weights · N(points; nodes, width²). By default the width is 1% of the nodes' range."""
    width = width or float(np.ptp(nodes)) / 100 or 1.0
    distances = (np.asarray(points, dtype=np.float64)[..., None] - nodes) / width
    return np.exp(-(distances**2) / 2) @ weights / (width * math.sqrt(2 * math.pi))
