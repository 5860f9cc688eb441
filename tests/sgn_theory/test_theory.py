import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.sgn_oracle import dense_path, moved, nearest, outputs_and_jacobian, problem, weights
from torch.nn.functional import normalize

from effsharp.sgn_theory import choices, convergence, log_determinant, stability
from effsharp.sgn_theory.best_point import best_point
from effsharp.sgn_theory.constants import (
    ACTIVATIONS,
    Constants,
    corrected_constants,
    linearisation_bound,
)
from effsharp.sgn_theory.counterexamples import counterexamples, network_counterexamples
from effsharp.sgn_theory.coupled_step import CoupledStep
from effsharp.sgn_theory.derivatives import gradient_norms, hessian_norm
from effsharp.sgn_theory.network import Network
from effsharp.sgn_theory.ntk_target import NTKTarget
from effsharp.sgn_theory.setting import Setting

seeds = st.integers(0, 2**16)
decades = st.floats(-1.5, 1).map(lambda exponent: 10**exponent)
activations = st.sampled_from(list(ACTIVATIONS))


def dense_hessian(model, x):
    parameters = list(model.parameters())
    first = torch.autograd.grad(model(x).sum(), parameters, create_graph=True)
    entries = torch.cat([g.flatten() for g in first])
    rows = [
        torch.autograd.grad(g, parameters, retain_graph=True, materialize_grads=True)
        for g in entries
    ]
    return torch.stack([torch.cat([part.flatten() for part in row]) for row in rows])


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("depth", [1, 2, 3])
def test_the_network_is_the_papers(activation, depth):
    torch.manual_seed(0)
    x, sigma = torch.randn(5, 3), getattr(torch, activation)
    plain, symmetric = (Network(3, 4, depth, activation, flag) for flag in (False, True))
    *layers, readout = plain.parameters()
    hidden = x.T
    for layer in layers:
        hidden = sigma(layer @ hidden) / 2
    assert len(layers) == depth
    assert torch.allclose(plain(x), (readout @ hidden).T, atol=1e-6)
    assert symmetric(x).abs().max() < 1e-6
    assert symmetric.start().output == 0 < plain(x).abs().max() <= plain.start().output


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_the_activations_constants_are_tight(name):
    z = torch.linspace(-20, 20, 400_001, dtype=torch.float64, requires_grad=True)
    derivatives = [getattr(torch, name)(z)]
    for _ in range(2):
        derivatives += torch.autograd.grad(derivatives[-1].sum(), z, create_graph=True)
    found = [d.abs().max().item() for d in derivatives]
    assert found == pytest.approx(list(vars(ACTIVATIONS[name]).values()), rel=1e-6)


@given(seeds, st.integers(1, 3), st.integers(1, 4), activations, decades, decades, decades)
def test_the_corrected_lemma_1_and_lemma_6_hold(
    seed, depth, width, activation, inner, outer, radius
):
    torch.manual_seed(seed)
    centre = Network(2, width, depth, activation, symmetric=False).double()
    for p in centre.parameters():
        p.detach().mul_(outer if p is centre.readout.weight else inner)
    c = corrected_constants(centre.start(), radius)
    shift = radius * normalize(torch.randn_like(weights(centre)), dim=0)
    model, opposite = (moved(centre, weights(centre) + sign * shift) for sign in (1, -1))
    x = normalize(torch.randn(1, 2).double())
    output, jacobian = outputs_and_jacobian(model, x)
    hessian = torch.linalg.matrix_norm(dense_hessian(model, x), 2).item()
    assert gradient_norms(model, x).item() == pytest.approx(jacobian.norm().item())
    assert hessian_norm(model, x, 1e-7) == pytest.approx(hessian, rel=1e-5)
    assert jacobian.norm() <= c.gradient
    assert hessian <= c.hessian
    assert output.abs() + 1 <= c.loss
    assert (opposite(x) - output + 2 * jacobian @ shift).abs() <= linearisation_bound(c)


def test_each_counterexample_breaks_the_printed_bound_and_not_the_corrected_one():
    cases = {case.name: case for case in counterexamples()}
    assert all(case.printed < case.measured <= case.corrected for case in cases.values())
    by_hand = {
        "lemma_1_readout": (3, 1.6),
        "lemma_1_first_layer": (0.5, 0.15),
        "proposition_1": (math.log(1.256 / 1.0256), 2 * math.log(1.032)),
        "lemma_3": (math.sqrt(16.5), 4),
        "lemma_7": (16, 8),
    }
    for name, expected in by_hand.items():
        assert (cases[name].measured, cases[name].printed) == pytest.approx(expected)


def test_lemmas_3_and_7_fail_on_the_papers_network_by_what_hand_arithmetic_gives():
    lemma_3, lemma_7 = cases = list(network_counterexamples())
    assert all(case.printed < case.measured <= case.corrected for case in cases)
    # u − v is orthogonal to the batch's gradient, so only H̄ changes: λ + 1/2 becomes λ + 1.
    assert lemma_3.measured == pytest.approx(math.sqrt(21))
    assert math.sqrt(20.5) < lemma_3.printed < math.sqrt(20.5) + 0.003
    # φ is linear in c, with ‖∇φ‖² = tanh²3. Here β = 100, R = 0.01 and m = 10⁵.
    squared, root = math.tanh(3) ** 2, math.sqrt(1e5)
    zeta = 0.02 / root
    gradient = 1 + 2 * zeta / root
    epsilon = 100 * (1 + 0.01 * gradient) * 8 * (2 + 4 * zeta) * (1 / root + 1 / root**2)
    bound = 2 * (gradient**2 + 2 * epsilon) * (100 * squared + 2 * epsilon) * 1e-4
    assert (lemma_7.measured, lemma_7.printed) == pytest.approx((squared**2, bound))


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_wide_comparator_approaches_the_ntk_target_from_within_the_ball(activation):
    torch.manual_seed(0)
    target, x = NTKTarget(2, 1, 2, activation), normalize(torch.randn(8, 3).double())
    network = Network(3, 400_000, activation=activation).double()
    comparator = target.comparator(network)
    assert (weights(comparator) - weights(network)).norm() <= target.radius
    assert target(x).abs().max() > 0.15
    assert (comparator(x).flatten() - target(x)).abs().max() < 0.01  # five standard errors


def test_the_best_point_is_stationary_on_the_ball():
    model, ((x, y),) = problem(steps=1, batch=30)
    best = best_point(model, x, y[:, None], radius=0.5, iterations=100)
    outputs, jacobian = outputs_and_jacobian(best, x)
    offset = weights(best) - weights(model)
    assert offset.norm().item() == pytest.approx(0.5)
    assert torch.cosine_similarity((y - outputs) @ jacobian, offset, dim=0) > 1 - 1e-5


@given(seeds, decades)
def test_the_log_determinant_bounds_are_ordered(seed, damping):
    model, batches = problem(seed)
    s = Setting(lr=1, alpha=0.5, damping=damping, batch=4, steps=len(batches))
    _, metric = dense_path(model, batches, s.lr, s.alpha, s.damping, radius=1.0)
    values = torch.linalg.eigvalsh(metric).numpy()
    spectrum = (values - damping) / (s.alpha * s.steps * s.batch)
    exact, gradient = np.log(values / damping).sum(), corrected_constants(model.start(), 1).gradient
    assert log_determinant.expected(s, spectrum) == pytest.approx(exact)
    assert exact <= log_determinant.intrinsic(s, spectrum)
    assert exact <= log_determinant.worst_case(s, gradient, len(values))
    dimension = log_determinant.effective_dimension(s, spectrum * s.steps * s.batch)
    assert dimension == pytest.approx(len(values) - damping * metric.inverse().trace().item())


@given(seeds, decades, decades)
def test_lemma_5_holds_with_the_distance_to_the_projection(seed, scale, radius):
    torch.manual_seed(seed)
    own, other = (torch.eye(5) + a.T @ a for a in scale * torch.randn(2, 3, 5).double())
    offset, zero = torch.randn(5).double(), torch.zeros(5).double()
    step = CoupledStep((offset, zero), (zero, zero), (own, other), distance=0)
    found = step.lemmas(Constants(1, 1, 1, 2 * radius), Setting(1, 1, 1, 1, 1), mu=1)
    mean = (own + other) / 2
    mismatch = nearest(own, offset, radius) - nearest(mean, offset, radius)
    assert found["lemma_5"] == pytest.approx(math.sqrt(mismatch @ mean @ mismatch), abs=1e-7)
    assert found["lemma_5"] <= found["lemma_5_sharper_bound"] <= found["lemma_5_bound"]


C = Constants(gradient=2, hessian=0.25, loss=3, diameter=4)
S = Setting(lr=8, alpha=4, damping=16, batch=1, steps=2)


def test_theorem_1_against_hand_arithmetic():
    # γ = 1, ξ = 2, τ = 4 and L₂r² = 4.
    assert convergence.printed_gap(C, S, 1.5) == pytest.approx(48 + 18 + 8 + 9)
    assert convergence.printed_averaged_gap(C, S, 1.5) == pytest.approx(4 * 83 + 32)
    assert convergence.appendix_gap(C, S, 1.5) == pytest.approx(48 + 9 + 3 + 2)
    assert convergence.corrected_gap(C, S, 2, distance=2) == pytest.approx(2 + 9 + 6 + 2)
    assert convergence.averaging_cost(C) == 12
    assert convergence.meets_condition(C, S)
    assert not convergence.meets_condition(C, replace(S, lr=7))


def test_theorem_2_against_hand_arithmetic():
    # n = 2 and μ₀ = 1 give Z₁ = 8√6 + 20, Z₂ = 12, Z₃ = 6, Z₄ = 7, and Z₀ = 6 (printed: 50).
    fixed = 2 * (8 * math.sqrt(6) + 20) + 24
    printed = stability.distance_bound(C, S, 2, mu=1, printed=True)
    assert printed == pytest.approx(fixed + 30 * 50)
    corrected = stability.distance_bound(C, S, 2, mu=1)
    assert corrected == pytest.approx(fixed + 30 * 6 + 8 * math.sqrt(2))
    assert stability.metric_difference(C, S, 2) == 48
    assert stability.loss_difference(C, S.damping, 2) == 3
    floors = choices.excitation_floors(S, rate=2, exponent=1)
    assert floors == [24, 32]
    assert stability.distance_bound(C, S, 2, 1, floors) < corrected
    assert stability.distance_bound(C, S, 2, stability.certified_mu(C, 0.5, 4)) == math.inf


@pytest.mark.parametrize("batch", [1, 2, 16])
def test_the_parameter_choices_against_conditions_8(batch):
    def meets(choose, printed, *arguments):
        s = choose(C, batch, 100, *arguments, mu=0.5, printed=printed)
        return convergence.meets_condition(C, s) and stability.meets_conditions(C, s, 0.5, printed)

    assert meets(choices.corollary_2, True, 1e5) == (batch == 1)
    assert meets(choices.corollary_2, False, 1e5)
    assert meets(choices.proposition_2, True)
    assert meets(choices.proposition_2, False)
    with pytest.raises(ValueError, match="allows no ξ"):
        choices.corollary_2(C, batch, 100, damping=1, mu=0.5)
