"""Small cases in which a printed bound fails and the corrected one holds."""

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import normalize
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from effsharp.curvature.vectors import Layout
from effsharp.optim.sgn.jacobian import linearise
from effsharp.optim.sgn.optimizer import SGN
from effsharp.sgn_theory import log_determinant, stability
from effsharp.sgn_theory.constants import (
    ACTIVATIONS,
    Activation,
    Constants,
    corrected_constants,
    printed_constants,
)
from effsharp.sgn_theory.derivatives import gradient_norms, hessian_norm
from effsharp.sgn_theory.network import Network
from effsharp.sgn_theory.setting import Setting

_INPUT = torch.ones(1, 1, dtype=torch.float64)


@dataclass(frozen=True)
class Counterexample:
    name: str
    measured: float
    printed: float
    corrected: float


def counterexamples() -> Iterator[Counterexample]:
    yield from _lemma_1()
    yield _proposition_1()
    yield _lemma_3()
    yield _lemma_7()


def network_counterexamples() -> Iterator[Counterexample]:
    """Lemmas 3 and 7 within the paper's assumptions: its network, and Lemma 1's printed constants.

    The linear models of `counterexamples` show the same two gaps, but are no networks of §2.2.
    """
    yield _lemma_3_on_a_network()
    yield _lemma_7_on_a_network()


def _network(width: int, hidden: float, readout: Tensor | float, **options: object) -> Network:
    network = Network(1, width, symmetric=False, **options).double()  # type: ignore[arg-type]
    *layers, last = (p.detach() for p in network.parameters())
    for layer in layers:
        layer.fill_(hidden)
    last[0] = readout
    return network


def _with(network: Network, function: Callable[[Tensor], Tensor], bounds: Activation) -> Network:
    network.activation, network.activation_bounds = function, bounds
    return network


def _lemma_1() -> Iterator[Counterexample]:
    def case(name: str, part: str, centre: Network, radius: float, at: Network) -> Counterexample:
        true = hessian_norm(at, _INPUT) if part == "hessian" else gradient_norms(at, _INPUT).item()
        both = (f(centre.start(), radius) for f in (printed_constants, corrected_constants))
        return Counterexample(f"lemma_1_{name}", true, *(getattr(c, part) for c in both))

    # ζ must allow ‖c‖ to grow by R, not by R/√m.
    far = _network(100, 0, 30 * torch.eye(100)[0])
    yield case("readout", "gradient", _network(100, 0, 0), 30, far)
    # The first layer sees ‖x‖ ≤ 1, not σ₀.
    faint = _with(_network(4, 0, 5), lambda z: z.tanh() / 10, Activation(0.1, 0.1, 0.077))
    yield case("first_layer", "gradient", faint, 0, faint)
    # (σ₁κ)^(H − 1) bounds the last layer's share only if σ₁κ ≥ 1.
    deep = _network(4, 0, 20, depth=2, activation="sigmoid")
    yield case("depth", "gradient", deep, 1e-3, deep)
    yield case("depth_hessian", "hessian", deep, 1e-3, deep)
    # σ₂ must multiply ζ.
    bent = _network(4, math.pi / 20, 10 * torch.eye(4)[0])
    bent = _with(bent, lambda z: (10 * z).sin() / 100, Activation(0.01, 0.1, 1))
    yield case("curvature", "hessian", bent, 0, bent)


def _proposition_1() -> Counterexample:
    """Two weights and batches of 256 equal inputs, so √B L₁ > p. Measures log det(H_k/H₀)."""
    network, s = _network(1, 0, 1), Setting(lr=2, alpha=1, damping=1e4, batch=256, steps=10)
    gradient = printed_constants(network.start(), 0).gradient
    optimizer, values = SGN(network, s.lr, s.alpha, s.damping), []
    for _ in range(s.steps):
        optimizer.step(_INPUT.expand(s.batch, 1), torch.zeros(s.batch))
        values.append(optimizer.log_determinant)
    bounds = (log_determinant.printed_worst_case, log_determinant.worst_case)
    return Counterexample(
        "proposition_1", values[-1] - values[0], *(f(s, gradient, 2) for f in bounds)
    )


def _lemma_3() -> Counterexample:
    """A linear model whose one example is e₁ in one run and e₂ in the other, with u − v = e₂."""
    c = Constants(gradient=1, hessian=0, loss=2, diameter=1)
    s = Setting(lr=8, alpha=1, damping=16, batch=1, steps=1)
    assert stability.meets_conditions(c, s, mu=1)
    identity = torch.eye(2, dtype=torch.float64)
    own, other = identity
    metric = s.damping * identity + s.alpha * (own.outer(own) + other.outer(other)) / 2
    after = other - s.lr * torch.linalg.solve(metric, own * (own @ other))
    bounds = (math.sqrt(s.damping) + stability.expansion(c, s, 1, replaced) for replaced in (0, 1))
    return Counterexample("lemma_3", math.sqrt(after @ metric @ after), *bounds)


def _lemma_7() -> Counterexample:
    """φ = w and ℓ = 2φ², which meets Assumption 1, between u = 1 and v = 0."""
    curvature, c = 4.0, Constants(gradient=1, hessian=0, loss=4, diameter=1, convexity=4)
    bounds = (stability.cocoercivity(c, 1, curvature, 1, assumed) for assumed in (1, curvature))
    return Counterexample("lemma_7", curvature**2, *bounds)


def _linearised(network: Network, x: Tensor, offset: Tensor | float = 0) -> tuple[float, Tensor]:
    """φ(x) and ∇φ(x) for one input, at the network's weights plus `offset`."""
    moved = copy.deepcopy(network)
    vector_to_parameters(parameters_to_vector(moved.parameters()) + offset, moved.parameters())
    output, (gradient,) = linearise(moved, x, Layout(moved.parameters()))
    return output.item(), gradient


def _lemma_3_on_a_network() -> Counterexample:
    """Two saturated units of σ(z) = tanh(z/10⁴), with orthonormal gradients g at e₁ and g′ at e₂.

    One run has the example (e₁, 0) and the other (e₂, 0), so with c₀ = 0 both stay at w₀.
    Measures the second step, between u = w₀ + Rg′ and v = w₀ − Rg′.
    """
    scale, radius, tanh = 1e4, 0.5, ACTIVATIONS["tanh"]
    bounds = Activation(1.0, tanh.slope / scale, tanh.curvature / scale**2)
    network = _with(Network(2, 2).double(), lambda z: (z / scale).tanh(), bounds)
    hidden, readout = (p.detach() for p in network.parameters())
    hidden.copy_(20 * scale * torch.tensor([[1, 1], [1, -1]]))
    readout.zero_()
    inputs = torch.eye(2, dtype=torch.float64)[:, None]
    own, other = (_linearised(network, x)[1] for x in inputs)
    c = printed_constants(network.start(), radius)
    s = Setting(lr=9, alpha=1, damping=20, batch=1, steps=2)
    mu = stability.certified_mu(c, own.norm().item(), 1)
    assert stability.meets_conditions(c, s, mu)

    def metric(batches: int) -> Tensor:
        mean = (own.outer(own) + other.outer(other)) / 2
        return s.damping * torch.eye(len(own), dtype=own.dtype) + s.alpha * batches * mean

    ends = (_linearised(network, inputs[0], sign * radius * other) for sign in (1, -1))
    apart, change = 2 * radius * other, torch.sub(*(phi * gradient for phi, gradient in ends))
    after = apart - s.lr * torch.linalg.solve(metric(2), change)
    before = math.sqrt(apart @ metric(1) @ apart)
    limits = (before + stability.expansion(c, s, mu, replaced) for replaced in (0, 1))
    return Counterexample("lemma_3", math.sqrt(after @ metric(2) @ after), *limits)


def _lemma_7_on_a_network() -> Counterexample:
    """A wide tanh network with c₀ = 0, and ℓ = 50φ². The σ₁ = σ₂ = 2 are the paper's for tanh.

    Measures between u = w₀ + R∇φ/‖∇φ‖ and v = w₀, where the loss's gradient is 0.
    """
    curvature, radius = 100.0, 0.01
    network = _with(_network(100_000, 3, 0), torch.tanh, Activation(1, 2, 2))
    squared = printed_constants(network.start(), radius)
    c = replace(squared, loss=curvature * squared.loss, convexity=curvature)
    apart = radius * normalize(_linearised(network, _INPUT)[1], dim=0)
    output, gradient = _linearised(network, _INPUT, apart)
    change = curvature * output * gradient
    alignment = (change @ apart).item()
    limits = (stability.cocoercivity(c, 1, alignment, radius, beta) for beta in (1, curvature))
    return Counterexample("lemma_7", (change @ change).item(), *limits)
