"""Proposition 1: bounds on log det(H/λ) once `steps` batches have entered H (the paper's k + 1).

`gradient` is L₁, and `spectrum` holds the eigenvalues of Σ̄, the mean of ∇φ∇φᵀ along the path.
"""

import math

import numpy as np
from numpy.typing import NDArray

from effsharp.sgn_theory.setting import Setting

Spectrum = NDArray[np.float64]


def printed_worst_case(s: Setting, gradient: float, size: int) -> float:
    """p log(1 + k√B L₁/τ). It follows from eq. 22 only if √B L₁ ≤ p, and can fail otherwise."""
    return size * math.log1p(s.steps * math.sqrt(s.batch) * gradient / s.tau)


def printed_intrinsic(s: Setting, gradient: float, spectrum: Spectrum) -> float:
    """r̄ (log k + 1/γ) + tr Σ̄."""
    return rank(spectrum) * (math.log(s.steps) + 1 / s.gamma(gradient)) + float(spectrum.sum())


def worst_case(s: Setting, gradient: float, rank: int) -> float:
    """Eq. 22: ρ log(1 + kBL₁²/(τρ)), for any ρ that is at least the rank of ΣJᵀJ."""
    return rank * math.log1p(s.steps * s.batch * gradient**2 / (s.tau * rank))


def expected(s: Setting, spectrum: Spectrum) -> float:
    """Eq. 23: log det(I + kBΣ̄/τ). It bounds the expectation, so one path may exceed it."""
    return float(np.log1p(s.steps * s.batch * spectrum.clip(min=0) / s.tau).sum())


def intrinsic(s: Setting, spectrum: Spectrum) -> float:
    """Eq. 24: r̄ log(1 + kB/τ) + r̄ log(1 + tr Σ̄/r̄)."""
    count = rank(spectrum)
    return count * (math.log1p(s.steps * s.batch / s.tau) + math.log1p(spectrum.sum() / count))


def rank(spectrum: Spectrum) -> int:
    """The number of eigenvalues above rounding."""
    return int((spectrum > rounding(spectrum)).sum())


def rounding(spectrum: Spectrum) -> float:
    return float(len(spectrum) * np.finfo(float).eps * spectrum.max())


def effective_dimension(s: Setting, eigenvalues: Spectrum) -> float:
    """Σ e/(τ + e) over the eigenvalues of ΣJᵀJ."""
    return float((eigenvalues / (s.tau + eigenvalues)).sum())
