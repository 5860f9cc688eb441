"""The margin against exact thresholds, with noise, decay, clipping and several optimizers."""

import math

import numpy as np
import pytest
import scipy.linalg
import torch
from pytest import approx
from support.oracle import Oracle
from support.problems import classifier, cut, train
from torch import nn, optim

import effsharp
from effsharp.curvature.preconditioners.of_optimizers import Stepping
from effsharp.curvature.vectors import Layout
from effsharp.optim import KFAC, NaturalGradient

MSE = nn.MSELoss()


def least_squares(features=20, examples=2000, scales=1.0):
    torch.manual_seed(0)
    x = (torch.randn(examples, features) * scales).double()
    return nn.Linear(features, 1, bias=False).double(), MSE, (x, x.sum(1, keepdim=True))


def mean_square_threshold(x, batch):
    """For SGD on batches drawn with replacement: 2/λ_max(C⁻¹D), on d² × d² matrices."""
    x = x.numpy()
    mean, eye = 2 * x.T @ x / len(x), np.eye(x.shape[1])
    squares = 2 * np.einsum("ni,nj->nij", x, x).reshape(len(x), -1)
    second = (1 - 1 / batch) * np.kron(mean, mean) + squares.T @ squares / (len(x) * batch)
    first = (np.kron(mean, eye) + np.kron(eye, mean)) / 2
    return 2 / scipy.linalg.eigh(second, first, eigvals_only=True)[-1]


def advised(problem, batch, **options):
    optimizer = optim.SGD(problem[0].parameters(), 0.01)
    return effsharp.stability(*problem, optimizer, batch, **options)


@pytest.mark.parametrize("batch", [1, 8, 64, 4000])
@pytest.mark.parametrize("power", [0, 0.5, 1.5])
def test_gaussian_inputs_are_within_a_factor_of_two_of_the_exact_threshold(batch, power):
    problem = least_squares(scales=torch.arange(1, 21) ** -power)
    ratio = advised(problem, batch)["max_stable_lr"] / mean_square_threshold(problem[2][0], batch)
    assert 0.5 < ratio < 2


@pytest.mark.parametrize("batch", [8, 64])
@pytest.mark.parametrize("sizes", [[2000], [700, 1300]])
def test_so_is_a_rare_feature(batch, sizes):
    model, loss_fn, (x, y) = least_squares()
    x[:, 0] = (torch.arange(2000) % 500 == 499) * math.sqrt(500)
    row = advised((model, loss_fn, cut((x, y), *sizes)), batch)
    assert 0.5 < row["max_stable_lr"] / mean_square_threshold(x, batch) < 2
    assert row["worst_noise"] > 3 * row["noise"]


def test_under_adam_a_rare_feature_brings_a_warning(recwarn):
    model, _, (x, _) = problem = least_squares()
    train(*problem, optimizer := optim.Adam(model.parameters(), 1e-4), 3)
    effsharp.stability(*problem, optimizer, 32)
    assert not recwarn
    x[:, 0] = (torch.arange(2000) % 500 == 499) * math.sqrt(500)
    with pytest.warns(UserWarning, match="a few examples are much sharper"):
        effsharp.stability(*problem, optimizer, 32)


@pytest.mark.parametrize("name", ["SGD", "Adam", "KFAC", "NaturalGradient", "own solve"])
def test_the_noise_is_that_of_dense_matrices(name):
    model, loss_fn, (x, y) = problem = classifier(60)
    if name in ("SGD", "Adam"):
        train(*problem, optimizer := getattr(optim, name)(model.parameters(), 0.01), 3)
    else:
        optimizer = (KFAC if name == "KFAC" else NaturalGradient)(model, loss_fn, 0.01, 0.1)
        optimizer.step(x, y)
    if name == "own solve":  # which has no root
        own = type("Own", (), {"solve": optimizer.preconditioner().solve})()
        optimizer.preconditioner = lambda: own
    metric = Stepping(optimizer).preconditioner(Layout(model.parameters()))
    eye = torch.eye(31).double()
    inverse = (eye if metric is None else torch.stack(list(map(metric.solve, eye)))).numpy()
    each = [Oracle(model, loss_fn, (x[[i]], y[[i]])).gauss_newton for i in range(60)]
    mean = np.mean(each, axis=0)
    spread = np.mean([np.trace(np.linalg.matrix_power(inverse @ (a - mean), 2)) for a in each])
    rows = [effsharp.stability(*problem, optimizer, 5, seed=seed) for seed in range(6)]
    found, errors = (np.array([row[key] for row in rows]) for key in ("noise", "noise_error"))
    expected = spread / np.trace(inverse @ mean) / 5
    assert found.mean() == approx(expected, abs=3 * errors.mean() / math.sqrt(6))
    assert errors.mean() < 0.3 * expected


def test_the_noise_follows_the_batch_and_the_data_set():
    problem = least_squares(100, 400)
    for batch in (8, 4000):
        assert advised(problem, batch)["noise"] == approx(200 / batch, rel=0.15)
    assert advised(problem, 200, dataset_size=400)["noise"] == approx(0.5, rel=0.15)
    assert advised(problem, 400, dataset_size=400)["noise"] == 0


def test_a_summed_loss_is_the_mean_at_a_higher_rate():
    model, _, data = problem = least_squares()
    mean, summed = advised(problem, 16), advised((model, nn.MSELoss(reduction="sum"), data), 16)
    assert 16 * summed["max_stable_lr"] == approx(mean["max_stable_lr"])


def test_a_loss_inside_the_model_and_batches_that_cannot_be_cut():
    linear, _, (x, y) = problem = least_squares()

    class Inside(nn.Sequential):
        def forward(self, x, y, shared=None):
            return MSE(self[0](x), y)

    expected = advised(problem, 8)["noise"]
    whole = Inside(linear), lambda loss, _: loss, ((x, y), y)
    assert advised(whole, 8)["noise"] == approx(expected, rel=0.3)
    batches = [((*part, torch.ones(3)), part[1]) for part in cut((x, y), *[20] * 100)]
    assert advised((*whole[:2], batches), 8)["noise"] == approx(expected, rel=0.3)
    with pytest.warns(UserWarning, match=r"no margin.*pass several batches"):
        assert math.isnan(advised((*whole[:2], batches[:1]), 8)["margin"])


def test_batch_norm_in_training_mode_has_noise():
    linear, loss_fn, data = least_squares()
    model = nn.Sequential(nn.BatchNorm1d(20, affine=False).double(), linear)
    assert advised((model, loss_fn, data), 32)["noise"] == approx(40 / 32, rel=0.25)


def groups(model, first, second):
    return [{"params": [model.weight], **first}, {"params": [model.bias], **second}]


FULL_BATCH = {
    "coupled decay": lambda m, lr: [optim.SGD(m.parameters(), lr, 0.5, weight_decay=1.0)],
    "decay of one group": lambda m, lr: [optim.SGD(groups(m, {"weight_decay": 3.0}, {}), lr)],
    "decoupled decay of one group": lambda m, lr: [
        optim.AdamW(groups(m, {"weight_decay": 0.1}, {"weight_decay": 0}), lr, eps=1.0)
    ],
    "two optimizers": lambda m, lr: [optim.SGD([m.weight], lr), optim.SGD([m.bias], lr / 2)],
    "two kinds": lambda m, lr: [optim.SGD([m.weight], lr), optim.Adam([m.bias], 9 * lr, eps=1.0)],
}


@pytest.mark.parametrize("name", FULL_BATCH)
def test_the_largest_rate_separates_decay_from_growth(name):
    def run(lr, steps):
        torch.manual_seed(0)
        model, data = (
            nn.Linear(2, 1).double(),
            (torch.rand(5, 2).double(), torch.zeros(5, 1).double()),
        )
        for p in model.parameters():
            p.data *= 1e-100  # so that Adam's P stays at its eps
        optimizers = FULL_BATCH[name](model, lr)
        monitor = effsharp.Monitor(model, MSE, data, optimizers, every=200, tol=1e-8)
        for _ in range(steps):
            model.zero_grad()
            MSE(model(data[0]), data[1]).backward()
            for optimizer in optimizers:
                optimizer.step()
        return monitor.rows

    largest = run(0.1, 1)[0]["max_stable_lr"]
    for factor in (0.98, 1.02):
        _, middle, last = run(factor * largest, 401)
        assert middle["margin"] == approx(1 - factor, abs=1e-6)
        assert (last["loss"] > middle["loss"]) == (factor > 1)


def test_kfacs_weight_decay_and_clipping():
    model, loss_fn, data = problem = classifier()
    optimizer = KFAC(model, loss_fn, 0.1, 0.1, momentum=0.9, weight_decay=0.5, clip=0.01)
    optimizer.step(*data)
    row = effsharp.stability(*problem, optimizer, 12, dataset_size=12, tol=1e-6)
    bare, clip = effsharp.effective_sharpness(*problem, optimizer).value, optimizer.clip_factor
    assert clip < 0.1
    assert row["max_stable_lr"] == approx(3.8 / (float(clip) * bare + 0.5), rel=1e-4)


@pytest.mark.parametrize(("batch", "limit"), [(2000, 0.1), (2000, 100.0), (8, 0.1)])
def test_clipping_in_the_loop(batch, limit):
    model, loss_fn, (x, y) = problem = least_squares()
    optimizer, factors = optim.SGD(model.parameters(), 1e-9), []
    monitors = [effsharp.Monitor(*problem, optimizer, 50, clip=clip) for clip in (limit, None)]
    for _ in range(50):
        rows = torch.randperm(2000)[:batch]
        optimizer.zero_grad()
        loss_fn(model(x[rows]), y[rows]).backward()
        factors.append(min(1, limit / nn.utils.clip_grad_norm_(model.parameters(), limit).item()))
        optimizer.step()
    (clipped,), (plain,) = (monitor.rows for monitor in monitors)
    assert clipped["clip_factor"] == approx(np.median(factors), rel=0.25 if batch == 8 else 1e-6)
    assert clipped["max_stable_lr"] * clipped["clip_factor"] == approx(plain["max_stable_lr"], 0.2)


def test_a_checkpoint_needs_its_state_and_a_batch_size():
    problem = classifier()
    with pytest.raises(ValueError, match="load its state"):
        effsharp.stability(*problem, optim.Adam(problem[0].parameters()), 4)
    with pytest.warns(UserWarning, match="no margin without batch_size"):
        row = advised(problem, None)
    assert math.isnan(row["margin"])
    assert row["s_eff"] == approx(Oracle(*problem).eigenvalues()[-1], rel=1e-3)
    with pytest.raises(ValueError, match="batch_size must be a positive integer"):
        advised(problem, 0)
    with pytest.raises(ValueError, match="same parameter"):
        effsharp.stability(*problem, [optim.SGD(problem[0].parameters()) for _ in range(2)], 4)
