"""The linear account against exact thresholds, with decay, clipping and several optimizers."""

import math

import numpy as np
import pytest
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


def advised(problem, batch, **options):
    optimizer = optim.SGD(problem[0].parameters(), 0.01)
    return effsharp.stability(*problem, optimizer, batch, **options)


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
    assert (summed["s_eff"], summed["noise"]) == approx((16 * mean["s_eff"], 16 * mean["noise"]))


@pytest.mark.parametrize("batch", [16, 2000])
def test_a_summed_loss_has_a_threshold_only_if_its_batch_is_known(batch):
    model, _, (x, y) = least_squares()
    optimizer, loss_fn = optim.SGD(model.parameters(), 1e-5), nn.MSELoss(reduction="sum")
    monitor = effsharp.Monitor(model, loss_fn, (x, y), optimizer)
    train(model, loss_fn, (x[:batch], y[:batch]), optimizer)
    (row,) = monitor.rows
    if batch == 2000:
        assert row["max_stable_lr"] == approx(1 / torch.linalg.eigvalsh(x.T @ x)[-1].item(), 1e-3)
    else:
        assert math.isnan(row["threshold"])
        assert row["max_stable_lr"] > 10 * 2 / row["s_eff"]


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
    with pytest.warns(UserWarning, match=r"noise is not known.*pass several batches"):
        row = advised((*whole[:2], batches[:1]), 8)
    assert math.isnan(row["noise"])
    assert row["margin"] > 0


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


@pytest.mark.filterwarnings("ignore:The run is ruined")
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

    # That Adam's P is fixed shows only in a second row.
    largest = run(0.01, 201)[1]["max_stable_lr"]
    for factor in (0.98, 1.02):
        _, middle, last = run(factor * largest, 401)
        assert last["margin"] == approx(1 - factor, abs=1e-6)
        assert (last["loss"] > middle["loss"]) == (factor > 1)


def test_kfacs_weight_decay_and_clipping():
    model, loss_fn, data = problem = classifier()
    optimizer = KFAC(model, loss_fn, 0.1, 0.1, momentum=0.9, weight_decay=0.5, clip=0.01)
    optimizer.step(*data)
    row = effsharp.stability(*problem, optimizer, 12, dataset_size=12, tol=1e-6)
    bare, clip = effsharp.effective_sharpness(*problem, optimizer).value, optimizer.clip_factor
    assert clip < 0.1
    largest = 0.1 * row["threshold"] / row["s_eff"]
    assert largest == approx(3.8 / (float(clip) * bare + 0.5), rel=1e-4)


@pytest.mark.parametrize(("batch", "limit"), [(2000, 0.1), (2000, 100.0), (8, 0.1)])
def test_clipping_in_the_loop(batch, limit):
    model, loss_fn, (x, y) = problem = least_squares()
    optimizer, factors = optim.SGD(model.parameters(), 1e-9), []
    sizes = {"batch_size": batch, "dataset_size": 2000}
    monitors = [effsharp.Monitor(*problem, optimizer, 50, clip=c, **sizes) for c in (limit, None)]
    for _ in range(50):
        rows = torch.randperm(2000)[:batch]
        optimizer.zero_grad()
        loss_fn(model(x[rows]), y[rows]).backward()
        factors.append(min(1, limit / nn.utils.clip_grad_norm_(model.parameters(), limit).item()))
        optimizer.step()
    (clipped,), (plain,) = (monitor.rows for monitor in monitors)
    assert clipped["clip_factor"] == approx(np.median(factors), rel=0.25 if batch == 8 else 1e-6)
    assert clipped["threshold"] * clipped["clip_factor"] == approx(plain["threshold"])


def test_a_checkpoint_needs_its_state_and_no_batch_size():
    problem = classifier()
    with pytest.raises(ValueError, match="load its state"):
        effsharp.stability(*problem, optim.Adam(problem[0].parameters()), 4)
    row = advised(problem, None)
    assert math.isnan(row["noise"])
    assert 0.01 < row["max_stable_lr"] <= 2 / row["s_eff"]
    assert row["s_eff"] == approx(Oracle(*problem).eigenvalues()[-1], rel=1e-3)
    with pytest.raises(ValueError, match="batch_size must be a positive integer"):
        advised(problem, 0)
    with pytest.raises(ValueError, match="same parameter"):
        effsharp.stability(*problem, [optim.SGD(problem[0].parameters()) for _ in range(2)], 4)
