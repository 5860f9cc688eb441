"""The settings that Corollary 2 and Proposition 2 choose, each at the smallest ξ that it allows."""

from effsharp.sgn_theory.constants import Constants
from effsharp.sgn_theory.setting import Setting
from effsharp.sgn_theory.stability import least_xi, smoothness


def threshold(c: Constants, batch: int, mu: float) -> float:
    """M = max(2/ν, 8(Λ + ε)/(νμ₀)²), which is the bound of (8) without its factor B."""
    return max(2 / c.convexity, least_xi(c, batch, mu) / batch)


def corollary_2(
    c: Constants, batch: int, steps: int, damping: float, mu: float, printed: bool = False
) -> Setting:
    """α = 1/(Bk) and η = M/k. The printed η = Mα violates (8) whenever B > 1."""
    xi = threshold(c, batch, mu)
    if not xi <= steps * damping / (2 * smoothness(c, batch, printed)):
        raise ValueError("Corollary 2 allows no ξ unless kλ ≥ 2ΛM: raise the steps or the damping")
    alpha = 1 / (batch * steps)
    return Setting(xi * alpha if printed else xi / steps, alpha, damping, batch, steps)


def proposition_2(
    c: Constants, batch: int, steps: int, mu: float, printed: bool = False
) -> Setting:
    """α = 1/(Bk), η = M/k and λ = 2ΛM/k. Theorem 1's ratio η/α is then BM."""
    xi = threshold(c, batch, mu)
    damping = 2 * smoothness(c, batch, printed) * xi / steps
    return Setting(xi / steps, 1 / (batch * steps), damping, batch, steps)


def excitation_floors(s: Setting, rate: float, exponent: float) -> list[float]:
    """Condition 1's λ_t = λ + αCB(t + 1)^q, with C = `rate`, for `distance_bound`."""
    return [s.damping + s.alpha * rate * s.batch * t**exponent for t in range(1, s.steps + 1)]
