import numpy as np
import pytest
import scipy.stats
import torch
from pytest import approx
from scipy.sparse.linalg import eigs, eigsh
from support.oracle import Oracle
from support.problems import classifier, cut, quadratic, regressor

from effsharp import ConvergenceWarning, Curvature, effective_sharpness
from effsharp.curvature.preconditioners.choice import build_pencil
from effsharp.curvature.products.objective import Objective

NAMES = [None, "empirical_fisher", "diagonal_fisher", "block_fisher"]


def operator_and_matrix(problem, name, damping=1e-2):
    oracle = Oracle(*problem)
    matrix = (
        np.linalg.solve(oracle.damped(name, damping), oracle.hessian) if name else oracle.hessian
    )
    return Curvature(*problem, preconditioner=name, damping=damping), matrix


@pytest.mark.parametrize("name", NAMES)
def test_both_ends_with_eigenvectors(name):
    operator, matrix = operator_and_matrix(regressor(), name)
    expected = np.sort(np.linalg.eigvals(matrix).real)
    found = operator.smallest(3, 1e-8) + operator.largest(4, 1e-8)[::-1]
    assert [e.value for e in found] == approx([*expected[:3], *expected[-4:]], rel=1e-8)
    for estimate in found:
        vector = estimate.vector.numpy()
        assert np.linalg.norm(vector) == approx(1)
        assert matrix @ vector == approx(estimate.value * vector, abs=1e-5)


@pytest.mark.parametrize("rest", [[], np.linspace(-1, 1, 200)], ids=["few", "many"])
def test_repeated_eigenvalues_keep_their_multiplicity(rest):
    found = Curvature(*quadratic([5, 5, 5, 4, 4, 3, *rest])).largest(6)
    assert [e.value for e in found] == approx([5, 5, 5, 4, 4, 3], rel=1e-4)
    vectors = torch.stack([e.vector for e in found])
    assert (vectors @ vectors.T).numpy() == approx(np.eye(6), abs=1e-8)


def test_several_eigenvalues_survive_restarts(small_basis):
    eigenvalues = np.linspace(-3, 2, 150) ** 3
    found = Curvature(*quadratic(eigenvalues)).largest(5, 1e-8)
    assert [e.value for e in found] == approx(eigenvalues[:-6:-1], rel=1e-8)


def test_eigenvalues_that_are_zero_converge():
    operator = Curvature(*regressor(2), matrix="empirical_fisher")
    assert [e.value for e in operator.largest(4)[2:] + operator.smallest()] == approx([0] * 3)


def test_too_few_steps_still_give_every_eigenvalue_asked_for():
    with pytest.warns(ConvergenceWarning):
        found = Curvature(*classifier()).largest(5, max_steps=2)
    assert [e.converged for e in found] == [False] * 5


@pytest.mark.parametrize("name", NAMES)
def test_products_and_scipy(name):
    operator, matrix = operator_and_matrix(classifier(), name)
    assert (operator @ torch.eye(31)).numpy() == approx(matrix)
    converted = operator.to_scipy()
    assert converted.T @ np.eye(31) == approx(matrix.T)
    top = eigs(converted, 1, which="LR", v0=np.ones(31))[0][0].real
    assert top == approx(operator.largest(tol=1e-9)[0].value)


def test_woodbury_is_accurate_on_the_range_of_the_fisher_in_float32():
    model, loss_fn, (x, y) = classifier(5)
    problem = model.float(), loss_fn, (x.float(), y)
    metric = build_pencil(Objective(*problem), "hessian", "empirical_fisher", 1e-8).metric
    for value, vector in metric.leading_eigenpairs(5, 0):
        assert metric.solve(vector).numpy() == approx(vector.numpy() / (value + 1e-8), abs=1e-5)


@pytest.mark.parametrize("name", NAMES)
def test_trace_is_exact_for_few_weights(name):
    operator, matrix = operator_and_matrix(classifier(), name)
    found = operator.trace()
    assert (found.value, found.products) == (approx(np.trace(matrix)), 31)


@pytest.mark.parametrize("name", [None, "gauss_newton"])
def test_stochastic_trace_is_within_its_error(name):
    operator, matrix = operator_and_matrix(classifier(30, hidden=40), name, damping=1.0)
    found = operator.trace(tol=0.15, max_probes=250)
    assert found.products < 250
    assert abs(found.value - np.trace(matrix)) < 3 * found.error <= 1.5 * 0.15 * found.value
    with pytest.warns(ConvergenceWarning, match="max_probes"):
        assert not operator.trace(tol=1e-4, max_probes=40).converged


def assert_density_matches_dense(name, probes):
    # Near a fit, with G as P, an isotropic probe would all but miss the eigenvalues near one.
    model, loss_fn, (x, y) = regressor(6)
    problem = model, loss_fn, (x, model(x).detach() + 0.01 * y)
    operator, matrix = operator_and_matrix(problem, name)
    eigenvalues = np.linalg.eigvals(matrix).real
    density = operator.density(probes, steps=16)
    distance = scipy.stats.wasserstein_distance(density.nodes, eigenvalues, density.weights)
    assert distance < 0.25 * np.abs(eigenvalues).mean()
    points = np.linspace(density.nodes[0] - np.ptp(eigenvalues), 2 * np.ptp(eigenvalues), 3000)
    assert np.trapezoid(density.smoothed(points), points) == approx(1)


@pytest.mark.parametrize("name", [*NAMES, "gauss_newton"])
def test_density_matches_the_dense_spectrum(name):
    assert_density_matches_dense(name, probes=60)


def test_density_under_conjugate_gradients(iterative_solves):
    assert_density_matches_dense("gauss_newton", probes=12)


def test_misuse_of_an_operator_is_named():
    model, loss_fn, data = classifier()
    operator = Curvature(model, loss_fn, data)
    with pytest.raises(ValueError, match="length 31"):
        operator @ torch.ones(30)
    with pytest.raises(ValueError, match="31 trainable weights"):
        operator.largest(32)
    torch.nn.init.zeros_(model[0].bias)
    with pytest.raises(RuntimeError, match="weights have changed"):
        operator.largest()


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("make", [classifier, regressor])
@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_curvlinops_agrees(make, reduction):
    import curvlinops

    model, loss_fn, data = make()
    loss_fn.reduction = reduction
    batches, parameters = cut(data, 9, 3), list(model.parameters())
    identity = torch.eye(sum(p.numel() for p in parameters)).double()
    theirs = {}
    for name, kind in [
        ("hessian", curvlinops.HessianLinearOperator),
        ("gauss_newton", curvlinops.GGNLinearOperator),
        ("empirical_fisher", curvlinops.EFLinearOperator),
    ]:
        theirs[name] = kind(model, loss_fn, parameters, batches) @ identity
        if (name, make, reduction) == ("empirical_fisher", regressor, "mean"):
            theirs[name] /= 2  # its example's loss is a sum over the two outputs, ours their mean
        torch.testing.assert_close(
            Curvature(model, loss_fn, batches, name) @ identity, theirs[name]
        )
    metric = (theirs["empirical_fisher"] + 1e-3 * identity).numpy()
    expected = eigsh(theirs["hessian"].numpy(), 1, metric, which="LA", v0=np.ones(len(metric)))[0][
        0
    ]
    assert effective_sharpness(model, loss_fn, batches).value == approx(expected, rel=1e-4)
