"""The trace of P⁻¹A from its products."""

import math
import statistics

import torch

from effsharp.curvature.errors import NonFiniteError
from effsharp.curvature.progress import Progress
from effsharp.curvature.solvers.pencil import Pencil

# Fewer probes than this cannot be trusted to reveal their own variance.
_MIN_PROBES = 30


def estimate_trace(
    pencil: Pencil, tol: float, max_probes: int, generator: torch.Generator
) -> tuple[float, float, bool]:
    """The trace, its standard error, and whether twice that error is within `tol` of it.

    Hutchinson's estimator averages zᵀP⁻¹Az over random signs z. With no more weights than
    `max_probes`, the diagonal is summed exactly instead.
    """
    pencil.begin(tol)
    size = pencil.layout.dimension
    exact = size <= max_probes
    terms: list[float] = []
    with Progress("trace", "probes") as progress:
        for index in range(size if exact else max_probes):
            if exact:
                probe = pencil.layout.zeros()
                probe[pencil.layout.own_position(index)] = 1
            else:
                probe = pencil.noise(generator).sign_()
            terms.append(pencil.layout.dot(probe, pencil.apply(probe)))
            if not math.isfinite(terms[-1]):
                raise NonFiniteError("the curvature or its preconditioner is not finite")
            progress.advance()
            if not exact and len(terms) >= _MIN_PROBES:
                mean, error = _mean_and_error(terms)
                if 2 * error <= tol * abs(mean):
                    break
    value, error = (math.fsum(terms), 0.0) if exact else _mean_and_error(terms)
    error += (pencil.solve_error + torch.finfo(pencil.layout.dtype).eps) * abs(value)
    return value, error, 2 * error <= tol * abs(value)


def _mean_and_error(terms: list[float]) -> tuple[float, float]:
    mean = statistics.fmean(terms)
    if len(terms) == 1:
        return mean, math.inf
    variance = math.fsum((term - mean) ** 2 for term in terms) / (len(terms) - 1)
    return mean, math.sqrt(variance / len(terms))
