"""The spectral density of a pencil, by stochastic Lanczos quadrature."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.linalg import eigh_tridiagonal
from torch import Tensor

from effsharp.curvature.errors import ConvergenceWarning, require_positive, warn
from effsharp.curvature.progress import Progress
from effsharp.curvature.solvers.conjugate_gradients import ConjugateGradients
from effsharp.curvature.solvers.krylov import Array
from effsharp.curvature.solvers.pencil import Pencil
from effsharp.curvature.solvers.preconditioner import Covariance
from effsharp.plotting.display import Pictured
from effsharp.plotting.smoothing import smoothed

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Far below the sampling error of any affordable number of probes.
_ACCURACY = 1e-3
_MAX_ROOT_STEPS = 2000


@dataclass(frozen=True, eq=False, repr=False)
class Density(Pictured):
    """A distribution with Σ `weights` · f(`nodes`) ≈ the mean of f over all eigenvalues."""

    nodes: Array
    weights: Array
    matrix: str = "H"

    def smoothed(self, points: ArrayLike, width: float | None = None) -> Array:
        """The density at `points`, under a Gaussian of s.d. `width` (1% of the nodes' range)."""
        require_positive(width=1 if width is None else width)
        return smoothed(self.nodes, self.weights, points, width)

    def plot(
        self,
        ax: "Axes | None" = None,
        threshold: float | None = None,
        width: float | None = None,
        **style: Any,
    ) -> "Figure":
        """`smoothed`, on a log scale and with `threshold` marked. `style` goes to Matplotlib."""
        from effsharp.plotting.spectra import plot_density

        require_positive(width=1 if width is None else width)
        return plot_density(ax, self.nodes, self.weights, self.matrix, threshold, width, **style)

    def __repr__(self) -> str:
        return (
            f"Spectral density of {self.matrix}: {len(self.nodes):,} nodes from "
            f"{self.nodes.min():.4g} to {self.nodes.max():.4g}, "
            f"with mean {self.nodes @ self.weights:.3g}"
        )


def estimate_density(
    pencil: Pencil, probes: int, steps: int, generator: torch.Generator, matrix: str
) -> Density:
    """Average the Gauss rules of `probes` Lanczos runs. No basis is stored."""
    pencil.begin(_ACCURACY)
    nodes, weights = [], []
    with Progress("density", "steps", probes * steps) as progress:
        for _ in range(probes):
            alphas, betas = [], []
            start = _isotropic_dual(pencil, generator)
            for _, alpha, beta in itertools.islice(_recurrence(pencil, start), steps):
                alphas.append(alpha)
                betas.append(beta)
                progress.advance()
            values, vectors = eigh_tridiagonal(alphas, betas[:-1])
            nodes.append(values)
            weights.append(vectors[0] ** 2 / probes)
    if pencil.solve_error > _ACCURACY:
        warn(f"the density's solves reached only {pencil.solve_error:.2g}", ConvergenceWarning)
    order = np.argsort(np.concatenate(nodes))
    return Density(np.concatenate(nodes)[order], np.concatenate(weights)[order], matrix)


def _recurrence(pencil: Pencil, dual: Tensor) -> Iterator[tuple[Tensor, float, float]]:
    """Lanczos vectors with their α and β. Quadrature survives their loss of orthogonality."""
    vector, beta = pencil.solve(dual)
    previous, radius = torch.zeros_like(dual), 0.0
    while beta > 4 * torch.finfo(pencil.layout.dtype).eps * radius:
        current, dual = vector / beta, dual / beta
        image = pencil.product(current).sub_(previous, alpha=beta)
        alpha = pencil.layout.dot(current, image)
        previous, dual = dual, image.sub_(dual, alpha=alpha)
        vector, beta = pencil.solve(dual)
        radius = max(radius, abs(alpha), beta)
        yield current, alpha, beta


def _isotropic_dual(pencil: Pencil, generator: torch.Generator) -> Tensor:
    """A random vector with covariance P, so that every eigenvector gets the same weight."""
    metric = pencil.metric
    if isinstance(metric, Covariance):
        return metric.draw_gaussian(generator)
    noise = pencil.noise(generator).sign_()
    if metric is None:
        return noise
    wide = pencil.layout.widened(torch.float64)
    if isinstance(metric, ConjugateGradients):
        return _power(
            Pencil(lambda v: wide.cast(metric.product(v)) + metric.damping * v, wide), 0.5, noise
        )
    return _power(Pencil(metric.solve, wide), -0.5, noise)


def _power(matrix: Pencil, exponent: float, vector: Tensor) -> Tensor:
    """A^exponent v, up to scale. One Lanczos pass finds the coefficients, a second applies them."""
    alphas: list[float] = []
    betas: list[float] = []

    def solution() -> Array:
        values, vectors = eigh_tridiagonal(alphas, betas[:-1])
        kept = values > np.finfo(float).eps * values[-1]
        return vectors[:, kept] @ (values[kept] ** exponent * vectors[0, kept])

    earlier = np.zeros(0)
    for _, alpha, beta in itertools.islice(_recurrence(matrix, vector), _MAX_ROOT_STEPS):
        alphas.append(alpha)
        betas.append(beta)
        if len(alphas) >= 1.5 * len(earlier) + 4:
            change, latest = np.pad(earlier, (0, len(alphas) - len(earlier))), solution()
            if np.linalg.norm(latest - change) <= _ACCURACY * np.linalg.norm(latest):
                break
            earlier = latest
    if len(alphas) == _MAX_ROOT_STEPS:
        warn("P is too ill-conditioned for unbiased probes of the density", ConvergenceWarning)
    result = torch.zeros_like(vector)
    for weight, (basis, _, _) in zip(solution(), _recurrence(matrix, vector), strict=False):
        result.add_(basis, alpha=weight)
    return result
