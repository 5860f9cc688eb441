import copy
import io

import numpy as np
import pytest
import torch
from pytest import approx
from support.oracle import Oracle, flat
from support.problems import classifier, regressor, train
from torch import nn

from effsharp import NonFiniteError
from effsharp.optim import KFAC, SPGD, NaturalGradient

FISHERS = ["empirical_fisher", "gauss_newton", "diagonal_fisher", "block_fisher"]
OPTIMIZERS = {
    "SPGD": lambda model, _, **more: SPGD(model.parameters(), damping_decay=0.3, **more),
    "KFAC": lambda *args, **more: KFAC(*args, period=3, momentum=0.9, weight_decay=0.01, **more),
} | {
    fisher: lambda *args, fisher=fisher, **more: NaturalGradient(*args, fisher=fisher, **more)
    for fisher in FISHERS
}


def advance(model, loss_fn, data, optimizer, steps=1):
    if isinstance(optimizer, SPGD):
        train(model, loss_fn, data, optimizer, steps)
    else:
        for _ in range(steps):
            optimizer.step(*data)


def test_spgd_follows_its_rule_with_decaying_damping():
    model, loss_fn, (x, y) = problem = regressor()
    optimizer = SPGD(model.parameters(), lr=0.1, damping=0.5, damping_decay=0.2)

    def closure():
        optimizer.zero_grad()
        (loss := loss_fn(model(x), y)).backward()
        return loss

    for step in range(3):
        oracle = Oracle(*problem)
        g = oracle.gradient
        expected = flat(model.parameters()).numpy() - 0.1 * g / (g @ g + 0.5 / (1 + 0.2 * step))
        assert optimizer.step(closure) == oracle.loss
        assert flat(model.parameters()).numpy() == approx(expected, rel=1e-12)


@pytest.mark.parametrize("clip", [None, 0.1, 1e6])
@pytest.mark.parametrize("examples", [5, 60])
@pytest.mark.parametrize("fisher", FISHERS)
def test_natural_gradient_matches_a_dense_solve(fisher, examples, clip):
    model, loss_fn, data = problem = regressor(examples)
    optimizer = NaturalGradient(model, loss_fn, 0.1, 1e-3, fisher, clip)
    for _ in range(2):
        oracle, before = Oracle(*problem), flat(model.parameters())
        direction = np.linalg.solve(oracle.damped(fisher, 1e-3), oracle.gradient)
        if clip:
            direction *= min(1, clip / (np.linalg.norm(direction) + 1e-6))
        assert optimizer.step(*data).item() == approx(oracle.loss.item())
        assert (before - flat(model.parameters())).numpy() == approx(0.1 * direction, abs=1e-10)


def test_natural_gradient_updates_batch_norm_statistics_once():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Linear(3, 1))
    optimizer = NaturalGradient(model, nn.MSELoss(), 0.1, 0.1, "gauss_newton")
    optimizer.step(torch.randn(6, 3), torch.randn(6, 1))
    assert model[1].num_batches_tracked == 1


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_training_resumes_exactly_from_a_checkpoint_or_a_copy(name, dtype):
    model, loss_fn, (x, y) = classifier()
    model, data = model.to(dtype), (x.to(dtype), y)
    initial = loss_fn(model(data[0]), y)
    optimizer = OPTIMIZERS[name](model, loss_fn, lr=0.02, damping=0.1)
    advance(model, loss_fn, data, optimizer, 4)
    file = io.BytesIO()
    torch.save(optimizer.state_dict(), file)
    twin = copy.deepcopy(model)
    resumed = OPTIMIZERS[name](twin, loss_fn, lr=1.0, damping=1.0)
    resumed.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    learners = [(model, optimizer), (twin, resumed), copy.deepcopy((model, optimizer))]
    for network, stepper in learners:
        advance(network, loss_fn, data, stepper, 5)
        assert torch.equal(flat(network.parameters()), flat(model.parameters()))
    assert loss_fn(model(data[0]), y) < initial


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_non_finite_batch_raises_and_leaves_the_weights(name):
    model, loss_fn, (x, y) = regressor()
    optimizer = OPTIMIZERS[name](model, loss_fn, lr=0.1, damping=0.1)
    advance(model, loss_fn, (x, y), optimizer)
    before = flat(model.parameters())
    with pytest.raises(NonFiniteError):
        advance(model, loss_fn, (x, y / 0), optimizer)
    assert torch.equal(flat(model.parameters()), before)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", ["KFAC", "gauss_newton"])
def test_blowing_up_is_a_floating_point_error(name, dtype):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(3, 5), nn.Linear(5, 5), nn.Linear(5, 1)).to(dtype)
    data = torch.randn(20, 3, dtype=dtype), torch.randn(20, 1, dtype=dtype)
    optimizer = OPTIMIZERS[name](model, nn.MSELoss(), lr=50.0, damping=1e-3)
    with pytest.raises(FloatingPointError, match="diverged"):
        advance(model, None, data, optimizer, 500)


@pytest.mark.parametrize("name", OPTIMIZERS)
@pytest.mark.parametrize("setting", ["lr", "damping"])
def test_settings_must_be_positive(name, setting):
    with pytest.raises(ValueError, match=f"{setting} must be positive"):
        OPTIMIZERS[name](*regressor()[:2], **{"lr": 0.1, "damping": 0.1, setting: 0})
