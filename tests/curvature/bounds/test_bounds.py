import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from support.oracle import Oracle
from support.problems import classifier, regressor
from support.strategies import FISHERS, SLACK, dampings, problems, seeded
from torch import nn

from effsharp import ConvergenceWarning, dense_curvature, spectral_bounds, stability_bounds


def assert_matches_dense(problem, fisher, rel):
    oracle = Oracle(*problem)
    hessian, metric = oracle.hessian, oracle.damped(fisher, 1e-3)
    values, vectors = np.linalg.eigh(getattr(oracle, fisher))
    leading = vectors[:, values > 1e-10 * values[-1]].T[-64:]
    epsilon = np.linalg.norm(hessian - oracle.gauss_newton, 2)
    delta = np.linalg.norm(oracle.gauss_newton - getattr(oracle, fisher), 2)
    expected = {
        "s_eff": oracle.eigenvalues(metric)[-1],
        "epsilon": epsilon,
        "delta": delta,
        "mu_min": values[0] + 1e-3,
        "ideal_bound": 1 + epsilon / (values[0] + 1e-3),
        "general_bound": 1 + (epsilon + delta) / (values[0] + 1e-3),
        "rayleigh_lower": max(v @ hessian @ v / (v @ metric @ v) for v in leading),
        "converged": True,
        "samples": len(problem[2][0]),
    }
    found = stability_bounds(*problem, fisher, 1e-3, tol=rel)
    assert {name: getattr(found, name) for name in expected} == approx(expected, 2 * rel, 1e-12)
    for name in ("s_eff", "epsilon", "delta"):
        error = getattr(found, f"{name}_error")
        assert abs(getattr(found, name) - expected[name]) <= error + 1e-9 * expected[name] + 1e-12
        assert error <= rel * expected[name] + 1e-12
    return found


def linear_regression(dtype=torch.float64):
    torch.manual_seed(0)
    data = torch.randn(50, 4, dtype=dtype), torch.randn(50, 1, dtype=dtype)
    return nn.Linear(4, 1, dtype=dtype), nn.MSELoss(), data


@pytest.mark.parametrize("fisher", FISHERS)
@pytest.mark.parametrize(("examples", "hidden"), [(5, 4), (60, 4), (70, 12)])
def test_bounds_match_dense(fisher, examples, hidden):
    found = assert_matches_dense(classifier(examples, hidden=hidden), fisher, 1e-6)
    assert found.mu_min == 1e-3  # a shift of all logits leaves the loss unchanged


@pytest.mark.parametrize("fisher", FISHERS)
def test_mu_min_exceeds_the_damping_at_full_rank(fisher):
    assert assert_matches_dense(linear_regression(), fisher, 1e-6).mu_min > 0.1


@pytest.mark.parametrize("fisher", FISHERS)
@pytest.mark.parametrize("make", [lambda: regressor(4), linear_regression])
def test_bounds_without_a_factorisation_match_dense(iterative_solves, make, fisher):
    assert_matches_dense(make(), fisher, 1e-6)


def test_a_residual_that_is_rounding_noise_converges():
    found = stability_bounds(*linear_regression(torch.float32))
    assert found.converged
    assert found.epsilon < 1e-5


def test_a_perfect_fit_has_no_empirical_fisher():
    model, loss_fn, (x, _) = regressor()
    problem = model, loss_fn, (x, model(x).detach())
    found, top = stability_bounds(*problem), Oracle(*problem).eigenvalues()[-1]
    assert (found.s_eff, found.rayleigh_lower, found.delta) == approx(
        (top / 1e-3,) * 2 + (top,), rel=1e-4
    )
    assert spectral_bounds(dense_curvature(*problem), 1e-3).effective_rank == 0


def test_unconverged_bounds_say_so():
    with pytest.warns(ConvergenceWarning):
        assert not stability_bounds(*classifier(), max_steps=2).converged


@pytest.mark.parametrize("fisher", FISHERS)
def test_spectral_bounds_match_dense(fisher):
    problem = regressor()
    oracle = Oracle(*problem)
    metric = oracle.damped(fisher, 1e-2)
    residual, vectors = np.linalg.eigh(oracle.hessian - oracle.gauss_newton)
    quotients = [u @ np.linalg.solve(metric, u) for u in vectors.T]
    singular = np.linalg.svd(getattr(oracle, fisher), compute_uv=False)
    shares = singular[singular > 0] / singular.sum()
    expected = {
        "alignment_upper": 1 + np.abs(residual) @ quotients,
        "converse_lower": 1.0,  # Q is indefinite
        "residual_min": residual[0],
        "residual_max": residual[-1],
        "condition_number": np.linalg.cond(metric),
        "effective_rank": np.exp(-shares @ np.log(shares)),
    }
    assert vars(spectral_bounds(dense_curvature(*problem), 1e-2, fisher)) == approx(expected)


def test_dense_matrices_of_a_float32_model_have_float64_accuracy():
    problem = linear_regression(torch.float32)
    found = dense_curvature(*problem).empirical_fisher.numpy()
    assert found == approx(Oracle(*problem).empirical_fisher, rel=1e-12)


@seeded
@given(problems, dampings)
def test_s_eff_lies_between_the_rayleigh_and_general_bounds(problem, damping):
    found = stability_bounds(*problem, damping=damping, tol=1e-8)
    assert found.rayleigh_lower <= found.s_eff * SLACK
    assert found.s_eff <= found.general_bound * SLACK
    assert found.ideal_bound <= found.general_bound


@seeded
@given(problems, dampings)
def test_the_ideal_and_alignment_bounds_hold_when_f_is_g(problem, damping):
    found = stability_bounds(*problem, "gauss_newton", damping, tol=1e-8)
    spectral = spectral_bounds(dense_curvature(*problem), damping, "gauss_newton")
    assert found.s_eff <= min(found.ideal_bound, spectral.alignment_upper) * SLACK


def ridge(model, strength):
    """A loss whose residual curvature on a linear model is Q = strength · I."""
    return lambda output, y: (
        (
            (output - y).square().mean()
            + strength * sum(p.square().sum() for p in model.parameters())
        )
        / 2
    )


@seeded
@given(st.integers(0, 10**6), st.floats(1e-2, 10))
def test_the_converse_holds_for_a_positive_residual_without_damping(seed, strength):
    torch.manual_seed(seed)
    model = nn.Linear(3, 1).double()
    problem = model, ridge(model, strength), (torch.randn(20, 3).double(), torch.randn(20, 1))
    lower = spectral_bounds(dense_curvature(*problem), 1e-10, "gauss_newton").converse_lower
    assert 1 < lower <= stability_bounds(*problem, "gauss_newton", 1e-10, 1e-8).s_eff * SLACK


def test_damping_breaks_the_printed_lower_bounds_but_not_the_rayleigh_form():
    """F = G = 1, Q = 0.1 and γ = 1."""
    model = nn.Linear(1, 1, bias=False).double()
    problem = model, ridge(model, 0.1), (torch.ones(1, 1).double(), torch.ones(1, 1).double())
    found = stability_bounds(*problem, "gauss_newton", 1.0)
    printed = spectral_bounds(dense_curvature(*problem), 1.0, "gauss_newton").converse_lower
    assert (found.s_eff, found.rayleigh_lower, printed) == approx((0.55, 0.55, 1.05))


def test_the_ideal_bound_fails_near_a_fit_where_f_is_not_g():
    model, loss_fn, (x, y) = regressor()
    found = stability_bounds(model, loss_fn, (x, model(x).detach() + 1e-3 * y))
    assert found.ideal_bound < found.s_eff <= found.general_bound
