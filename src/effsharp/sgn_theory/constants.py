"""Lemma 1 and Lemma 6: how fast the network and its gradient can change within a ball."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Activation:
    """σ₀, σ₁ and σ₂: bounds on |σ|, |σ′| and |σ″|."""

    value: float
    slope: float
    curvature: float


ACTIVATIONS = {
    "tanh": Activation(1.0, 1.0, 4 / (3 * math.sqrt(3))),
    "sigmoid": Activation(1.0, 0.25, 1 / (6 * math.sqrt(3))),
}


@dataclass(frozen=True)
class Start:
    """What the bounds need to know of a network at w₀."""

    activation: Activation
    width: int
    layer_norms: tuple[float, ...]
    """The spectral norm of each hidden layer."""
    readout_norm: float
    readout_max: float
    output: float
    """A bound on |φ(x; w₀)|, which is 0 for the symmetric start."""


@dataclass(frozen=True)
class Constants:
    """Bounds on the ball ‖w − w₀‖ ≤ R, for ‖x‖ ≤ 1 and |y| ≤ 1."""

    gradient: float
    """L₁ ≥ ‖∇φ‖."""
    hessian: float
    """L₂ ≥ ‖∇²φ‖."""
    loss: float
    """L_ℓ ≥ |ℓ′|."""
    diameter: float
    """r = 2R."""
    convexity: float = 1.0
    """ν ≤ ℓ″."""


def printed_constants(start: Start, radius: float) -> Constants:
    """Lemma 1 as printed, with half the squared error. Neither bound holds for every network."""
    sigma, depth, root = start.activation, len(start.layer_norms), math.sqrt(start.width)
    kappa = (max(start.layer_norms) + 2 * radius) / root
    zeta = start.readout_norm + 2 * radius / root
    layers = math.sqrt(depth) * (sigma.slope * kappa) ** (depth - 1)
    gradient = sigma.value * (1 + zeta * sigma.slope * layers / root)
    growth = depth * kappa ** (depth - 1) / root
    hessian = 8 * (sigma.curvature * sigma.value + sigma.slope**2 * zeta) * (growth + growth**2)
    return _with_squared_error(start, radius, gradient, hessian)


def corrected_constants(start: Start, radius: float) -> Constants:
    """L₁² = σ₀² + (ζσ₁A_H)²/m and L₂ = 2σ₁A_H/√m + ζE_H, with ζ = ‖c₀‖ + R.

    A_h bounds the derivative of layer h's pre-activations in the weights, and E_h the second
    derivative of its output. From A₀ = E₀ = 0, with κ_h = (‖W₀ʰ‖ + R)/√m, s₁ = 1 and later s = σ₀:
    A_h² = s_h² + (σ₁κ_h A_{h−1})² and E_h = σ₂A_h²/√m + 2σ₁²A_{h−1}/m + σ₁κ_h E_{h−1}.
    With one hidden layer the Hessian is block-diagonal by unit, so L₂ needs only ‖c₀‖_∞.
    """
    sigma, root = start.activation, math.sqrt(start.width)
    first = second = 0.0
    for layer, norm in enumerate(start.layer_norms):
        gain, earlier = sigma.slope * (norm + radius) / root, first
        first = math.hypot(sigma.value if layer else 1.0, gain * earlier)
        own = sigma.curvature * first**2 / root + 2 * sigma.slope**2 * earlier / start.width
        second = own + gain * second
    zeta = start.readout_norm + radius
    gradient = math.hypot(sigma.value, zeta * sigma.slope * first / root)
    hessian = 2 * sigma.slope * first / root + zeta * second
    if len(start.layer_norms) == 1:
        corner = sigma.curvature * (start.readout_max + radius)
        hessian = (corner + math.hypot(corner, 2 * sigma.slope)) / (2 * root)
    return _with_squared_error(start, radius, gradient, hessian)


def linearisation_bound(constants: Constants) -> float:
    """Lemma 6: |φ(w′) − φ(w) − ∇φ(w)ᵀ(w′ − w)| ≤ L₂r²/2."""
    return constants.hessian * constants.diameter**2 / 2


def _with_squared_error(start: Start, radius: float, gradient: float, hessian: float) -> Constants:
    return Constants(gradient, hessian, 1 + start.output + gradient * radius, 2 * radius)
