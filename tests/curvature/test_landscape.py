"""Slices through the loss, against plain evaluations of a copy and a dense Hessian."""

import copy

import numpy as np
import pytest
import scipy.linalg
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.oracle import Oracle, flat
from support.problems import classifier, cut, train
from torch import nn

import effsharp


def loss_at(model, loss_fn, data, step):
    other = copy.deepcopy(model)
    nn.utils.vector_to_parameters(flat(model.parameters()).detach() + step, other.parameters())
    return loss_fn(other(data[0]), data[1]).item()


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from([(12,), (7, 5)]))
def test_second_differences_are_the_top_eigenvalues(seed, sizes):
    model, loss_fn, data = classifier(seed=seed)
    found = effsharp.landscape(model, loss_fn, cut(data, *sizes), radius=1e-3, points=3)
    cuts = found.losses[:, 1], found.losses[1]
    top = np.linalg.eigvalsh(Oracle(model, loss_fn, data).hessian)[::-1][:2]
    assert [np.diff(each, 2)[0] / 1e-6 for each in cuts] == pytest.approx(top, rel=1e-4)
    assert found.quadratic == pytest.approx(found.losses, abs=1e-8)


@pytest.mark.parametrize("directions", ["hessian", "random"])
def test_each_point_is_the_loss_there_and_the_model_is_left_alone(directions):
    model, loss_fn, data = classifier()
    before, draws = flat(model.parameters()).clone(), torch.get_rng_state()
    found = effsharp.landscape(model, loss_fn, data, directions, radius=0.7, points=4)
    assert torch.equal(flat(model.parameters()), before)
    assert torch.equal(torch.get_rng_state(), draws)
    assert found.offsets == pytest.approx(np.linspace(-0.7, 0.7, 4))
    for (i, j), loss in np.ndenumerate(found.losses):
        step = found.offsets[i] * found.directions[0] + found.offsets[j] * found.directions[1]
        assert loss == pytest.approx(loss_at(model, loss_fn, data, step), rel=1e-12)


def test_random_directions_have_the_length_of_each_filter():
    model, loss_fn, data = classifier()
    first, second = effsharp.landscape(model, loss_fn, data, "random", points=2).directions
    weights, biases = first[:12].view(4, 3), first[12:16]
    assert torch.allclose(weights.norm(dim=1), model[0].weight.norm(dim=1))
    assert not biases.any()
    assert not torch.allclose(first, second)


def test_an_optimizer_gives_the_top_mode_of_its_pencil():
    model, loss_fn, data = classifier()
    train(model, loss_fn, data, optimizer := torch.optim.Adam(model.parameters(), 0.01), 3)
    squares = flat(optimizer.state[p]["exp_avg_sq"] for p in model.parameters())
    metric = np.diag(((squares / (1 - 0.999**3)).sqrt() + 1e-8).numpy())
    mode = scipy.linalg.eigh(Oracle(model, loss_fn, data).hessian, metric)[1][:, -1]
    found = effsharp.landscape(model, loss_fn, data, points=2, preconditioner=optimizer, tol=1e-8)
    assert abs(found.directions[0].numpy() @ mode) == pytest.approx(np.linalg.norm(mode))


def test_the_line_to_a_checkpoint_ends_at_its_loss_with_its_statistics_and_frozen_weights():
    model, loss_fn, data = classifier()
    model.insert(1, nn.BatchNorm1d(4).double())
    train(other := copy.deepcopy(model), loss_fn, data, torch.optim.SGD(other.parameters(), 1), 30)
    model[0].requires_grad_(False)
    before = copy.deepcopy(model.state_dict())
    found = effsharp.landscape(model.eval(), loss_fn, data, other.state_dict(), radius=2, points=5)
    ends = [loss_fn(each.eval()(data[0]), data[1]).item() for each in (model, other)]
    assert found.losses[2:4] == pytest.approx(ends, rel=1e-12)
    assert np.isfinite(found.losses).all()
    assert all(torch.equal(value, before[key]) for key, value in model.state_dict().items())
    with pytest.raises(ValueError, match=r"no quadratic model: .* buffers"):
        found.plot(quadratic=True)


def test_a_loss_that_is_not_finite_far_out_is_nan_there():
    model, _, (x, y) = classifier()
    direction = torch.zeros(31).double()
    direction[-3:] = 10
    found = effsharp.landscape(
        model, lambda f, _: (f + 5).log().mean(), (x, y), direction, points=3
    )
    assert np.isnan(found.losses).tolist() == [True, False, False]
    assert "not finite at 1" in repr(found)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"directions": "top"}, "must be one of"),
        ({"directions": torch.ones(3)}, r"shape \(31,\)"),
        ({"directions": [torch.ones(31)] * 3}, "one or two"),
        ({"directions": torch.zeros(31)}, "is zero"),
        ({"directions": torch.full((31,), torch.nan)}, "not finite"),
        ({"directions": {"model": {}}}, "lacks '0.weight'"),
        ({"directions": "random", "preconditioner": "kfac"}, "only with"),
        ({"radius": 0}, "radius must be positive"),
        ({"points": 1}, "points must be from 2"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises(ValueError, match=message):
        effsharp.landscape(*classifier(), **options)
