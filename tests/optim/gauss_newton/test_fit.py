"""`fit`, against SciPy and closed forms."""

import copy
import io
import warnings

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import curve_fit
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge
from support.oracle import Oracle, flat
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from effsharp import ConvergenceWarning
from effsharp.optim import GaussNewton

POWERS = st.integers(-9, 9).map(lambda power: 10.0**power)


class Formula(nn.Module):
    def __init__(self, function, start):
        super().__init__()
        self.function, self.p = function, nn.Parameter(torch.tensor(start, dtype=torch.float64))

    def forward(self, t):
        return self.function(t, *self.p)


def decay(t, height, lifetime, floor):
    return height * np.e ** (-t / lifetime) + floor


def decay_data():
    t = torch.linspace(0, 10, 50, dtype=torch.float64)
    noise = torch.randn(50, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    return t, decay(t, 3, 2, 0.5) + 0.02 * noise


def network(inputs=2, width=6):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(inputs, width), nn.Tanh(), nn.Linear(width, 1)).double()


def surface(count=200):
    x = torch.rand(count, 2, generator=torch.Generator().manual_seed(count)).double() * 2 - 1
    return x, (2 * x[:, :1]).sin() * x[:, 1:]


@settings(max_examples=12, deadline=None, derandomize=True)
@given(POWERS, POWERS, POWERS)
def test_a_formula_takes_the_same_steps_to_scipys_fit_in_any_units(time, height, own):
    t, y = decay_data()
    best, covariance = curve_fit(decay, t.numpy(), y.numpy(), [2, 3, 0.2], xtol=1e-14, ftol=1e-14)
    units = np.array([height, time * own, height])

    def scaled():
        start = (units * [2, 3, 0.2]).tolist()
        return Formula(lambda t, a, b, c: decay(t, a, b / own, c), start)

    found = GaussNewton(model := scaled()).fit(t * time, y * height)
    assert found.converged
    assert model.p.detach().numpy() / units == pytest.approx(best, rel=1e-6)
    errors = found.standard_errors.numpy() / units
    assert errors == pytest.approx(np.diag(covariance) ** 0.5, rel=1e-5)
    stepped = []
    for model, data in ((scaled(), (t * time, y * height)), (Formula(decay, [2, 3, 0.2]), (t, y))):
        optimizer = GaussNewton(model)
        for rows in torch.arange(50).view(10, 5).T:
            optimizer.step(*(each[rows] for each in data))
        stepped.append(model.p.detach().numpy())
    assert stepped[0] / units == pytest.approx(stepped[1], rel=1e-8)


@settings(max_examples=6, deadline=None, derandomize=True)
@given(POWERS, POWERS, st.floats(-1000, 1000))
def test_a_networks_fit_follows_the_units_of_its_data(inputs, size, offset):
    (x, y), model, other = surface(), network(), network()
    other[0].weight.data[:, 0] /= inputs
    wide = x * torch.tensor([inputs, 1], dtype=torch.float64)
    with warnings.catch_warnings(action="ignore"):
        GaussNewton(model).fit(x, y, max_steps=5)
        GaussNewton(other).fit(wide, size * (y + offset), max_steps=5)
    assert torch.allclose(other(wide) / size - offset, model(x), atol=1e-6)


@pytest.mark.parametrize(
    ("inputs", "size", "offset"), [(1, 1, 1e3), (1e4, 1e-6, 0), (1e-5, 1e5, 0)]
)
def test_steps_fit_a_fresh_network_to_data_in_raw_units_and_resume_exactly(inputs, size, offset):
    (x, y), model = surface(), network()
    data, optimizer = (x * inputs, size * y + offset), GaussNewton(model)
    before = nn.functional.mse_loss(model(data[0]), data[1]).item()
    assert optimizer.step(*data).item() == pytest.approx(before)
    torch.save(optimizer.state_dict(), stored := io.BytesIO())
    resumed = GaussNewton(twin := copy.deepcopy(model))
    resumed.load_state_dict(torch.load(io.BytesIO(stored.getvalue())))
    for _ in range(100):
        optimizer.step(*data)
        resumed.step(*data)
    assert ((model(data[0]) - offset) / size - y).square().mean() < 1e-2 * y.var()
    assert torch.equal(flat(model.parameters()), flat(twin.parameters()))


@pytest.mark.parametrize(
    "loss_fn", [nn.MSELoss(), nn.HuberLoss(), lambda f, y: (f - y).square().mean(), None]
)
def test_inputs_that_saturate_a_fresh_network_are_fitted_under_any_loss(loss_fn):
    t = torch.linspace(-2, 2, 64, dtype=torch.float64)[:, None]
    x, y = 10 * t + 2000, (2 * t).sin() if loss_fn else (t.abs() < 1).double()
    loss_fn, model = loss_fn or nn.BCEWithLogitsLoss(), network(1, 8)
    before = GaussNewton(stepped := network(1, 8), loss_fn).step(x, y)
    assert loss_fn(stepped(x), y) < before
    GaussNewton(model, loss_fn).fit(x[::2], y[::2], (x[1::2], y[1::2]))
    assert loss_fn(model(x), y) < (0.15 if isinstance(loss_fn, nn.BCEWithLogitsLoss) else 1e-3)


def test_a_linear_model_in_float32_ends_at_the_ridge_regression_that_it_names():
    torch.manual_seed(0)
    x = torch.randn(2, 30, 20).sign()  # so that each weight's unit is 1
    y = x[..., :1] + torch.randn(2, 30, 1)
    found = GaussNewton(model := nn.Linear(20, 1)).fit(x[0], y[0], (x[1], y[1]))
    ridge = Ridge(found.ridge / 2).fit(x[0], y[0])
    assert found.ridge > 0
    assert model.weight.flatten().tolist() == pytest.approx(ridge.coef_.ravel(), abs=1e-4)


def test_a_loader_float32_and_residuals_give_the_fit_of_one_batch():
    t, y = decay_data()
    whole = GaussNewton(model := Formula(decay, [2, 3, 0.2])).fit(t, y)
    loader = DataLoader(TensorDataset(t, y), 16, shuffle=True)
    others = [Formula(decay, [2, 3, 0.2]) for _ in range(3)]
    fits = [
        GaussNewton(others[0]).fit(loader),
        GaussNewton(others[1].float()).fit(t.float(), y.float()),
        GaussNewton(others[2], residuals=lambda model, t, y: model(t) - y).fit(t, y),
    ]
    for other, found in zip(others, fits, strict=True):
        assert other.p.tolist() == pytest.approx(model.p.tolist(), rel=1e-6)
        assert found.standard_errors.tolist() == pytest.approx(whole.standard_errors.tolist(), 1e-4)
    assert "p[1]" in repr(whole)


def test_a_far_start_in_a_narrow_valley_is_not_taken_for_the_minimum():
    t = 45 + 5 * torch.arange(1, 17, dtype=torch.float64)
    y = 0.0056 * (6181 / (t + 345)).exp()
    model = Formula(lambda t, a, b, c: a * (b / (t + c)).exp(), [2, 4e5, 25e3])
    assert GaussNewton(model).fit(t, y).converged
    assert model.p.tolist() == pytest.approx([0.0056, 6181, 345], rel=1e-6)


@pytest.mark.parametrize("way", ["fit", "step"])
def test_a_penalty_enters_the_metric(way):
    (x, y), model = surface(20), nn.Linear(2, 1).double()

    def loss_fn(output, target):
        return nn.functional.mse_loss(output, target) + 1e4 * model.weight.square().sum()

    oracle = Oracle(model, nn.MSELoss(), (x, y))
    start, bend = flat(model.parameters()).detach().numpy(), np.diag([2e4, 2e4, 0])
    best = start - np.linalg.solve(oracle.hessian + bend, oracle.gradient + bend @ start)
    optimizer = GaussNewton(model, loss_fn)
    if way == "fit":
        assert optimizer.fit(x, y).standard_errors is None
    for _ in range(8 if way == "step" else 0):
        optimizer.step(x, y)
    assert flat(model.parameters()).tolist() == pytest.approx(best, rel=1e-6)


def test_a_penalty_that_couples_weights_is_refused():
    model = nn.Linear(2, 1).double()
    optimizer = GaussNewton(model, lambda f, y: (f - y).square().mean() + model.weight.sum() ** 2)
    for call in (optimizer.step, optimizer.fit):
        with pytest.raises(ValueError, match="one weight each"):
            call(*surface(20))


def test_a_stall_at_a_kink_is_reported_by_fit_and_by_step():
    def kinked():
        return Formula(lambda t, a: t * (1 + torch.maximum(a, -2 * a)), [0.7])

    data = torch.ones(3).double(), torch.zeros(3).double()
    with pytest.warns(ConvergenceWarning, match="stalled"):
        found = GaussNewton(kinked()).fit(*data)
    assert (found.converged, found.standard_errors) == (False, None)
    optimizer = GaussNewton(kinked())
    with pytest.warns(ConvergenceWarning, match="stalled") as caught:
        [optimizer.step(*data) for _ in range(150)]
    assert (optimizer.stalled, len(caught)) == (True, 1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_steps_at_a_minimum_are_no_stall(dtype):
    optimizer = GaussNewton(Formula(decay, [2, 3, 0.2]).to(dtype))
    for _ in range(60):
        optimizer.step(*(each.to(dtype) for each in decay_data()))
    assert not optimizer.stalled


def test_more_weights_than_the_data_determines_are_said_to_be_so():
    t, y = decay_data()
    model = Formula(lambda t, a, b, c: a * b * t + c, [1, 1, 1])
    with pytest.warns(UserWarning, match="does not determine all 3 weights"):
        found = GaussNewton(model).fit(t, y)
    assert (found.converged, found.determined, found.standard_errors) == (True, False, None)


def test_the_limit_on_steps_is_a_reason_and_no_convergence():
    with pytest.warns(ConvergenceWarning, match="max_steps"):
        found = GaussNewton(Formula(decay, [2, 3, 0.2])).fit(*decay_data(), max_steps=2)
    assert (found.converged, found.steps) == (False, 2)


def test_held_out_data_keeps_a_network_from_overfitting_a_table_in_raw_units():
    x, y = map(torch.tensor, load_diabetes(return_X_y=True, scaled=False))
    train, validation, test = zip(x.tensor_split(3), y[:, None].tensor_split(3), strict=True)
    found = GaussNewton(model := network(10, 16)).fit(*train, validation)
    held_out, error = (nn.functional.mse_loss(model(a), b).item() for a, b in (validation, test))
    assert found.validation_loss == pytest.approx(held_out)
    assert error < 0.65 * test[1].var()
    assert model.training


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda x, y: (x, y[:, 0]), "must have the output's shape"),
        (lambda x, y: (x, y, (x, y[:, 0])), "must have the output's shape"),
        (lambda x, y: (x, y * torch.inf), "not finite"),
        (lambda x, y: (x, y, (x[:0], y[:0])), "empty"),
        (lambda x, _: (x,), "needs the target"),
    ],
)
@pytest.mark.filterwarnings("ignore:Using a target size")
def test_bad_data_is_refused_and_the_weights_stay(arguments, message):
    before = flat((model := nn.Linear(2, 1).double()).parameters()).clone()
    with pytest.raises((TypeError, ValueError), match=message):
        GaussNewton(model).fit(*arguments(*surface(20)))
    assert torch.equal(flat(model.parameters()), before)
