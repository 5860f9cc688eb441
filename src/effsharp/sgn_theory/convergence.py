"""Theorem 1: bounds on the mean gap (1/k)Σ E[R(w_t) − R(w̄)], for ξ = η/α ≥ 2/ν.

The paper measures the gap from the infimum over all predictions, where the bounds fail. Its proof
gives them for any w̄ in the ball. `log_determinant` is E log det(H/λ).
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from effsharp.sgn_theory.constants import Constants
from effsharp.sgn_theory.setting import Setting

if TYPE_CHECKING:
    from torch import Tensor


def meets_condition(c: Constants, s: Setting) -> bool:
    return s.xi >= 2 / c.convexity


def printed_gap(c: Constants, s: Setting, log_determinant: float) -> float:
    """κ_k of the main text, with its term L_ℓr²L₂² three times, as it is printed."""
    start, noise = _vanishing_terms(c, s, log_determinant)
    curvature = (c.diameter * c.hessian) ** 2
    return start + noise + curvature * (c.diameter**2 / s.xi + 3 * c.loss)


def printed_averaged_gap(c: Constants, s: Setting, log_determinant: float) -> float:
    """The main text's bound on the gap of ŵ_k: 4κ_k + 2r⁴L₂²."""
    return 4 * printed_gap(c, s, log_determinant) + 2 * (c.diameter**2 * c.hessian) ** 2


def appendix_gap(c: Constants, s: Setting, log_determinant: float) -> float:
    """Eq. 17, as printed."""
    start, noise = _vanishing_terms(c, s, log_determinant)
    bend = c.hessian * c.diameter**2
    return start + noise / 2 + c.loss * bend / 4 + bend**2 / (4 * s.xi)


def corrected_gap(c: Constants, s: Setting, log_determinant: float, distance: float) -> float:
    """τ‖w₀ − w̄‖²/(2ξBk) + ξL_ℓ²D/(2k) + L_ℓL₂r²/2 + L₂²r⁴/(4ξ), with `distance` = ‖w₀ − w̄‖."""
    bend = c.hessian * c.diameter**2
    total = initial_certificate(s, distance) / s.batch + s.xi * c.loss**2 * log_determinant / 2
    return total / s.steps + c.loss * bend / 2 + bend**2 / (4 * s.xi)


def averaging_cost(c: Constants) -> float:
    """L_ℓL₂r², which turns a bound on the mean gap into one on the gap of ŵ_k (eq. 21)."""
    return c.loss * c.hessian * c.diameter**2


def initial_certificate(s: Setting, distance: float) -> float:
    """τ‖w₀ − w̄‖²/(2ξ). Adding each step's term gives a bound on Σ[Φ_t(w_t) − Φ_t(w̄)].

    That bound, the certificate, holds on every path and for any ξ > 0.
    """
    return s.tau * distance**2 / (2 * s.xi)


def certificate_term(
    s: Setting,
    slopes: Tensor,
    change: Tensor,
    linear_change: Tensor,
    decrement: float,
    convexity: float = 1.0,
) -> float:
    """ηΨᵀH⁻¹Ψ/2 + ‖d‖²/(2ξ) − ν‖δ‖²/2 − ℓ′ᵀ(d − δ), on one batch.

    `change` is δ = f(w_t) − f(w̄), `linear_change` d = J(w_t − w̄), and `decrement` ΨᵀH⁻¹Ψ.
    """
    quadratic = linear_change @ linear_change / s.xi - convexity * (change @ change)
    return (s.lr * decrement + quadratic.item()) / 2 - (slopes @ (linear_change - change)).item()


def _vanishing_terms(c: Constants, s: Setting, log_determinant: float) -> tuple[float, float]:
    gamma = s.gamma(c.gradient)
    start = (c.gradient * c.diameter) ** 2 * (gamma + 2) / s.xi
    noise = s.xi * c.loss**2 * (log_determinant + 1 / (1 + gamma))
    return start / s.steps, noise / s.steps
