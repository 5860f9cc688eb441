import numpy as np
import pytest
import scipy.linalg
import torch
from pytest import approx
from support.oracle import Oracle, jacobian, kronecker_block
from support.problems import classifier, cut, quadratic, regressor
from torch import nn

from effsharp import ConvergenceWarning, dense_curvature, effective_sharpness, sharpness

FISHERS = ["empirical_fisher", "gauss_newton", "diagonal_fisher", "block_fisher"]


@pytest.mark.parametrize("tol", [1e-2, 1e-4, 1e-10])
@pytest.mark.parametrize("make", [classifier, regressor])
def test_sharpness_is_within_its_error_and_the_error_within_tol(make, tol):
    problem = make()
    oracle = Oracle(*problem)
    found = sharpness(*problem, tol=tol)
    assert found.converged
    assert abs(found.value - oracle.eigenvalues()[-1]) <= found.error <= tol * found.value
    vector = found.vector.numpy()
    assert np.linalg.norm(oracle.hessian @ vector - found.value * vector) <= 1.01 * found.error
    assert (found.samples, float(found)) == (12, found.value)


@pytest.mark.parametrize("examples", [5, 60], ids=["low rank", "more rows than weights"])
@pytest.mark.parametrize("name", FISHERS)
@pytest.mark.parametrize("make", [classifier, regressor])
def test_named_preconditioners_match_dense(make, name, examples):
    problem = make(examples)
    oracle = Oracle(*problem)
    metric = oracle.damped(name, 1e-3)
    found = effective_sharpness(*problem, name, 1e-3, tol=1e-8)
    assert found.value == approx(oracle.eigenvalues(metric)[-1], rel=1e-8)
    vector = found.vector.numpy()
    assert np.linalg.solve(metric, oracle.hessian @ vector) == approx(
        found.value * vector, abs=1e-5 * found.value
    )


@pytest.mark.parametrize("name", FISHERS)
def test_float32_models_meet_the_default_tolerance(name):
    model, loss_fn, (x, y) = classifier()
    problem = model.float(), loss_fn, (x.float(), y)
    oracle = Oracle(*problem)
    expected = oracle.eigenvalues(oracle.damped(name, 1e-3))[-1]
    assert effective_sharpness(*problem, name).value == approx(expected, rel=1e-4)


def test_kfac_matches_dense_kronecker_factors_of_the_gauss_newton_matrix():
    model, loss_fn, (x, y) = classifier()
    first = model[0](x)
    logits = model[2](first.tanh())
    p = logits.softmax(1).detach()
    outer = torch.block_diag(*(torch.diag(q) - torch.outer(q, q) for q in p))
    blocks = []
    for inputs, outputs in ((x, first), (first.tanh().detach(), logits)):
        inner = jacobian(logits, [outputs])
        full = (inner.T @ outer @ inner).view(12, -1, 12, outputs.shape[1])
        factors = inputs.T @ inputs / 12, torch.einsum("iaib->ab", full) / 12
        blocks += kronecker_block(*(f.numpy() for f in factors), 1e-2)
    expected = Oracle(model, loss_fn, (x, y)).eigenvalues(scipy.linalg.block_diag(*blocks))[-1]
    for data in ((x, y), cut((x, y), 10, 2)):
        found = effective_sharpness(model, loss_fn, data, "kfac", 1e-2, tol=1e-8)
        assert found.value == approx(expected, rel=1e-8)


def test_users_own_solve_may_work_in_place():
    problem = classifier()
    root = torch.randn(31, 31).double()
    metric = root @ root.T + torch.eye(31)
    found = effective_sharpness(*problem, lambda v: v.copy_(torch.linalg.solve(metric, v)))
    assert found.value == approx(Oracle(*problem).eigenvalues(metric.numpy())[-1], rel=1e-4)


@pytest.mark.parametrize("name", FISHERS[:2])
@pytest.mark.parametrize("tol", [1e-2, 1e-7])
def test_conjugate_gradients_reach_the_same_value(iterative_solves, name, tol):
    problem = classifier()
    oracle = Oracle(*problem)
    found = effective_sharpness(*problem, name, tol=tol)
    expected = oracle.eigenvalues(oracle.damped(name, 1e-3))[-1]
    assert abs(found.value - expected) <= found.error <= tol * found.value
    assert found.products > 31  # Lanczos alone cannot take more steps than there are weights


def test_unfinished_conjugate_gradients_count_in_the_error(iterative_solves, monkeypatch):
    monkeypatch.setattr("effsharp.curvature.solvers.conjugate_gradients.MAX_ITERATIONS", 4)
    problem = classifier()
    oracle = Oracle(*problem)
    with pytest.warns(ConvergenceWarning):
        found = effective_sharpness(*problem)
    expected = oracle.eigenvalues(oracle.damped("empirical_fisher", 1e-3))[-1]
    assert not found.converged
    assert abs(found.value - expected) <= found.error


def test_a_fisher_that_does_not_fit_in_memory_is_solved_by_products(monkeypatch):
    problem = classifier()
    exact = effective_sharpness(*problem)

    def refuse(*_):
        raise MemoryError

    monkeypatch.setattr("effsharp.curvature.preconditioners.rows.require_memory", refuse)
    found = effective_sharpness(*problem)
    assert found.value == approx(exact.value, rel=1e-4)
    assert found.products > exact.products


@pytest.mark.parametrize("name", [None, "empirical_fisher"])
def test_restarts_keep_the_value_and_its_error(small_basis, name):
    problem = classifier(40, hidden=12)
    oracle = Oracle(*problem)
    found = effective_sharpness(*problem, name, tol=1e-9)
    expected = oracle.eigenvalues(name and oracle.damped(name, 1e-3))[-1]
    assert found.products > 8
    assert abs(found.value - expected) <= found.error <= 1e-9 * expected


def test_the_largest_eigenvalue_is_signed():
    assert sharpness(*quadratic([-7.8, 0.3, 4.9])).value == approx(4.9)
    assert sharpness(*quadratic([-7.8, -3.0, -0.5])).value == approx(-0.5)


@pytest.mark.parametrize("name", [None, "empirical_fisher", "diagonal_fisher"])
def test_a_warm_start_saves_products(name):
    problem = classifier(200, hidden=100)
    cold = effective_sharpness(*problem, name, tol=1e-6)
    warm = effective_sharpness(*problem, name, tol=1e-6, start=cold.vector, seed=1)
    assert warm.value == approx(cold.value, rel=1e-6)
    assert warm.products < cold.products


@pytest.mark.parametrize("solve", [None, torch.clone], ids=["plain", "pencil"])
@pytest.mark.parametrize(("size", "tol"), [(2, 1e-4), (300, 1e-4), (30_000, 1e-3)])
def test_a_warm_start_leaves_an_eigenvector_that_has_been_overtaken(size, tol, solve):
    eigenvalues = torch.cat([torch.tensor([1.0, 1.06]), torch.linspace(0, 0.02, size - 2)])
    stale = torch.zeros(size).index_fill(0, torch.tensor(0), 1)
    for seed in range(5):
        found = effective_sharpness(*quadratic(eigenvalues), solve, tol=tol, start=stale, seed=seed)
        assert found.value == approx(1.06, rel=tol)


def test_a_spike_is_found_when_the_start_lies_almost_wholly_in_a_cluster():
    eigenvalues = torch.ones(100_000).double()
    eigenvalues[0] = 3
    assert sharpness(*quadratic(eigenvalues), tol=1e-2).value == approx(3, rel=1e-2)
    metric = torch.ones_like(eigenvalues)
    metric[0] = 1e5
    found = effective_sharpness(*quadratic(eigenvalues * metric), lambda v: v / metric)
    assert found.value == approx(3, rel=1e-4)


def test_the_seed_alone_decides_the_result():
    problem = classifier()
    first = sharpness(*problem, tol=1e-2)
    torch.manual_seed(99)
    assert sharpness(*problem, tol=1e-2) == first
    assert sharpness(*problem, tol=1e-2, seed=1) != first


def test_spread_is_the_jackknife_error_however_the_data_is_cut():
    model, loss_fn, (x, y) = classifier()
    kept = [torch.arange(12) % 4 != group for group in range(4)]
    values = [Oracle(model, loss_fn, (x[k], y[k])).eigenvalues()[-1] for k in kept]
    for data in ((x, y), cut((x, y), 1, 6, 5)):
        found = sharpness(model, loss_fn, data, tol=1e-8, spread=4)
        assert found.spread == approx(np.sqrt(3 * np.var(values)), rel=1e-6)
    assert sharpness(model, loss_fn, (x, y)).spread is None


def test_one_weight():
    model = nn.Linear(1, 1, bias=False).double()
    nn.init.ones_(model.weight)
    problem = model, nn.MSELoss(), (torch.tensor([[3.0]]).double(), torch.tensor([[2.0]]).double())
    assert sharpness(*problem).value == approx(18)
    assert effective_sharpness(*problem, damping=1.0).value == approx(18 / 37)


@pytest.mark.parametrize("name", [None, *FISHERS, "kfac"])
def test_a_zero_hessian_gives_zero(name):
    data = torch.ones(4, 3), torch.ones(4, 2)
    found = effective_sharpness(nn.Linear(3, 2), lambda out, y: (out * y).mean(), data, name)
    assert (found.value, found.error, found.converged) == (0, 0, True)


@pytest.mark.parametrize("sign", [1, -1])
def test_negative_scores_are_not_taken_for_log_probabilities(sign):
    model = nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 2))
    nn.init.constant_(model[2].bias, -10)
    problem = model, lambda out, y: sign * (out * y).mean(), (torch.rand(4, 3), torch.ones(4, 2))
    assert not dense_curvature(*problem).gauss_newton.any()
    model[1] = nn.Sigmoid()
    with pytest.raises(ValueError, match="only adds up outputs"):
        effective_sharpness(*problem, "gauss_newton")
