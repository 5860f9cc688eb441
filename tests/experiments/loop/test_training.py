"""The loop and the probes, against a linear network differentiated by hand in NumPy."""

import numpy as np
import pytest
import scipy.linalg
import torch
from support.specs import linear_spec, run

from effsharp.experiments.loop.training import prepare, train
from effsharp.experiments.specs.spec import RunSpec

WIDTH, SAMPLES, STEPS, LR, DAMPING = 4, 16, 6, 0.1, 0.05


def draw(seed=0):
    """The inputs, labels and flat starting weights of f(x) = bᵀAx."""
    generator = torch.Generator().manual_seed(seed)
    x = torch.randn(SAMPLES, WIDTH, generator=generator).double().numpy()
    bound = WIDTH**-0.5
    teacher_a, teacher_b, a, b = (
        torch.empty(shape).uniform_(-bound, bound, generator=generator).double().numpy()
        for shape in [(WIDTH, WIDTH), (WIDTH,)] * 2
    )
    return x, x @ teacher_a.T @ teacher_b, np.concatenate([a.ravel(), b])


def derivatives(theta, x, y):
    a, b = theta[:-WIDTH].reshape(WIDTH, WIDTH), theta[-WIDTH:]
    residual = x @ a.T @ b - y
    jacobian = np.hstack([np.einsum("i,nj->nij", b, x).reshape(SAMPLES, -1), x @ a.T])
    gradients = 2 * residual[:, None] * jacobian
    gauss_newton = 2 * jacobian.T @ jacobian / SAMPLES
    cross = np.kron(np.eye(WIDTH), 2 * x.T @ residual / SAMPLES)
    hessian = gauss_newton.copy()
    hessian[-WIDTH:, :-WIDTH] += cross
    hessian[:-WIDTH, -WIDTH:] += cross.T
    fisher = gradients.T @ gradients / SAMPLES
    return np.mean(residual**2), gradients.mean(0), hessian, gauss_newton, fisher


def blocks(matrix):
    return scipy.linalg.block_diag(matrix[:-WIDTH, :-WIDTH], matrix[-WIDTH:, -WIDTH:])


def natural(fisher):
    return {"name": "natural_gradient", "fisher": fisher, "damping": DAMPING}


IDENTITY = np.eye(WIDTH**2 + WIDTH)
PRECONDITIONERS = {
    "gd": ({"name": "gd"}, lambda g, G, F: IDENTITY),
    "spgd": ({"name": "spgd", "damping": DAMPING}, lambda g, G, F: (g @ g + DAMPING) * IDENTITY),
    "empirical": (natural("empirical_fisher"), lambda g, G, F: F + DAMPING * IDENTITY),
    "true": (natural("gauss_newton"), lambda g, G, F: G + DAMPING * IDENTITY),
    "diagonal": (natural("diagonal_fisher"), lambda g, G, F: (F + DAMPING) * IDENTITY),
    "blocks": (natural("block_fisher"), lambda g, G, F: blocks(F) + DAMPING * IDENTITY),
}


@pytest.mark.parametrize("method", PRECONDITIONERS)
def test_losses_and_sharpness_follow_the_dense_iteration(method):
    settings, preconditioner = PRECONDITIONERS[method]
    probe = {"every": 1, "tol": 1e-8}
    probes = {"sharpness": probe, "effective_sharpness": probe}
    records = run(optimizer={**settings, "lr": LR}, probes=probes).records
    x, y, theta = draw()
    expected = []
    for _ in range(STEPS + 1):
        loss, g, hessian, *fishers = derivatives(theta, x, y)
        metric = preconditioner(g, *fishers)
        largest = [scipy.linalg.eigvalsh(hessian, p)[-1] for p in (IDENTITY, metric)]
        expected.append([loss, *largest])
        theta = theta - LR * np.linalg.solve(metric, g)
    losses, sharpness, s_eff = np.transpose(expected)
    np.testing.assert_allclose(records["training"]["loss"], losses, rtol=1e-9)
    np.testing.assert_allclose(records["sharpness"]["sharpness"], sharpness, rtol=1e-7)
    np.testing.assert_allclose(records["effective_sharpness"]["s_eff"], s_eff[:-1], rtol=1e-7)


def test_the_cosine_schedule_scales_each_step():
    x, y, theta = draw()
    for step in range(STEPS):
        theta = theta - LR * (1 + np.cos(np.pi * step / STEPS)) / 2 * derivatives(theta, x, y)[1]
    result = run(optimizer={"name": "gd", "lr": LR, "schedule": "cosine"})
    assert result.records["training"]["loss"][-1] == pytest.approx(
        derivatives(theta, x, y)[0], 1e-9
    )


def test_the_dense_probes_match_numpy():
    probes = {
        "spectral_bounds": {"at": [0], "damping": DAMPING},
        "hessian": {"name": "spectrum", "of": "hessian", "at": [0]},
        "weights": {"name": "spectrum", "of": "weights", "at": [0]},
    }
    records = run(probes=probes).records
    x, y, theta = draw()
    _, _, hessian, _, fisher = derivatives(theta, x, y)
    np.testing.assert_allclose(
        records["hessian"]["value"], np.linalg.eigvalsh(hessian)[::-1], atol=1e-12
    )
    singular = [
        *scipy.linalg.svdvals(theta[:-WIDTH].reshape(WIDTH, -1)),
        np.linalg.norm(theta[-WIDTH:]),
    ]
    np.testing.assert_allclose(records["weights"]["value"], sorted(singular, reverse=True))
    upper = 1 + np.linalg.norm(hessian - fisher, 2) / DAMPING
    assert records["spectral_bounds"]["h_minus_f_upper"] == pytest.approx([upper])


def test_probes_leave_no_trace_on_a_method_that_draws_random_numbers():
    kfac = {"name": "kfac", "lr": LR, "damping": DAMPING}
    probes = {
        "sharpness": {"every": 1},
        "effective_sharpness": {"every": 1},
        "bounds": {"every": 2, "damping": DAMPING},
        "reruns": {"count": 2},
    }
    probed, plain = run(optimizer=kfac, probes=probes).records, run(optimizer=kfac).records
    assert probed["training"]["loss"] == plain["training"]["loss"]
    # The twins share that random stream, so only their perturbation sets them apart.
    np.testing.assert_allclose(
        probed["reruns.training"]["loss"], plain["training"]["loss"] * 2, rtol=1e-4
    )


@pytest.mark.parametrize("loss", ["mse", "half_squares"])
def test_gauss_newton_needs_no_setting(loss):
    probes = {"effective_sharpness": {}, "stability": {}}
    records = run(optimizer={"name": "gauss_newton"}, loss=loss, steps=7, probes=probes).records
    assert records["training"]["loss"][-1] < 1e-6 * records["training"]["loss"][0]
    # At an exact fit H = G, and a full batch's metric is G itself.
    assert records["effective_sharpness"]["s_eff"] == pytest.approx([1], abs=0.05)


@pytest.mark.parametrize(("damping", "chaotic"), [(1e-3, True), (1e-1, False)])
def test_reruns_tell_chaos_from_stability(damping, chaotic):
    optimizer = {"name": "spgd", "lr": LR, "damping": damping}
    size = {"features": 20, "depth": 3, "samples": 500, "steps": 150}
    twins = run(optimizer=optimizer, probes={"reruns": {"count": 4}}, **size).records[
        "reruns.training"
    ]
    losses = np.reshape(twins["loss"], (4, -1))
    assert 0 < np.ptp(losses[:, 0]) < 1e-6 * losses[0, 0]
    assert (np.ptp(losses[:, -1]) > 1e-3 * losses[0, 0]) == chaotic


@pytest.mark.filterwarnings("ignore:.*converge")
@pytest.mark.parametrize(
    "optimizer",
    [
        {"name": "gd", "lr": 50},
        {"name": "kfac", "lr": 500, "damping": 1e-3, "period": 50},
        {"name": "natural_gradient", "fisher": "gauss_newton", "lr": 1e4, "damping": 1e-3},
    ],
)
def test_divergence_is_a_result(optimizer):
    probes = {name: {"every": 1} for name in ("sharpness", "effective_sharpness")}
    probes["bounds"] = {"every": 1, "damping": DAMPING}
    result = run(optimizer=optimizer, steps=40, probes=probes)
    assert result.status == "diverged"
    losses = result.records["training"]["loss"]
    assert losses == run(optimizer=optimizer, steps=40).records["training"]["loss"]
    assert losses[-1] is None or losses[-1] > 1e6 * losses[0]


def test_section_5_4_has_the_papers_values():
    probes = {"bounds": {"every": 50, "damping": 1e-3, "tol": 1e-6}}
    bounds = run(features=10, samples=200, seed=42, steps=100, probes=probes).records["bounds"]
    assert bounds["s_eff"] == pytest.approx([902.42, 258.48, 1079.76], rel=1e-4)
    assert bounds["general_bound"] == pytest.approx([2068.72, 1880.89, 1846.56], rel=1e-4)


@pytest.mark.parametrize(
    "optimizer",
    [
        {"name": "gd"},
        {"name": "kfac", "damping": 0.1},
        {"name": "natural_gradient", "damping": 0.1, "fisher": "gauss_newton"},
    ],
)
def test_the_recorded_clip_factor_is_what_clipping_did_to_the_step(optimizer):
    def first_step(**clip):
        settings = optimizer | {"lr": 0.1} | clip
        state = prepare(RunSpec.from_dict(linear_spec(optimizer=settings, steps=1)))
        before = torch.nn.utils.parameters_to_vector(state.learner.model.parameters())
        train(state)
        after = torch.nn.utils.parameters_to_vector(state.learner.model.parameters())
        return (after - before).norm().item(), state.learner.clip_factor()

    (free, _), (clipped, factor) = first_step(), first_step(clip=0.01)
    assert clipped / free == pytest.approx(factor, rel=1e-3)
    assert factor < 0.5
