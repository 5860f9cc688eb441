"""The P and the threshold that are read from an optimizer are checked against what it does."""

import copy

import numpy as np
import pytest
import torch
from pytest import approx
from support.oracle import Oracle, flat
from support.problems import classifier, quadratic, train
from torch import optim

from effsharp import effective_sharpness
from effsharp.curvature.preconditioners.of_optimizers import Stepping
from effsharp.monitoring.linear.account import threshold as linear_threshold
from effsharp.optim import KFAC, SPGD, NaturalGradient

# Without momentum a step is −ηP⁻¹g, which reveals a diagonal P.
MEMORYLESS = {
    "SGD": lambda groups: optim.SGD(groups, lr=0.1),
    "Adam": lambda groups: optim.Adam(groups, lr=0.1, betas=(0.0, 0.9), eps=1e-3),
    "AdamW": lambda groups: optim.AdamW(groups, lr=0.1, betas=(0.0, 0.99), weight_decay=0),
    "amsgrad": lambda groups: optim.AdamW(
        groups, lr=0.1, betas=(0.0, 0.3), weight_decay=0, amsgrad=True
    ),
    "RMSprop": lambda groups: optim.RMSprop(groups, lr=0.1),
    "centered": lambda groups: optim.RMSprop(groups, lr=0.1, alpha=0.8, centered=True),
    "Adagrad": lambda groups: optim.Adagrad(groups, lr=0.1, initial_accumulator_value=0.01),
    "SPGD": lambda groups: SPGD(groups, lr=0.1, damping=0.3, damping_decay=0.5),
}
GROUPINGS = {
    "one group": lambda model: model.parameters(),
    "reordered groups": lambda model: [
        {"params": model[2].parameters()},
        {"params": model[0].parameters(), "lr": 0.03},
    ],
    "one layer": lambda model: model[2].parameters(),
}


@pytest.mark.parametrize("grouping", GROUPINGS)
@pytest.mark.parametrize("name", MEMORYLESS)
def test_p_is_the_one_that_the_step_used(name, grouping):
    model, loss_fn, data = problem = classifier()
    optimizer = MEMORYLESS[name](GROUPINGS[grouping](model))
    train(*problem, optimizer, 4)
    before, gradient = flat(model.parameters()), Oracle(*problem).gradient
    train(*problem, optimizer)
    inverse = (before - flat(model.parameters())).numpy() / (0.1 * gradient)
    expected = np.linalg.eigvals(inverse[:, None] * Oracle(*problem).hessian).real.max()
    found = effective_sharpness(model, loss_fn, data, optimizer, damping=-1, tol=1e-8)
    assert found.value == approx(expected, rel=1e-7)


def test_adam_with_momentum_and_a_weight_that_has_no_gradient():
    model, loss_fn, data = classifier()
    optimizer = optim.Adam([*model.parameters()], lr=0.01)
    train(model, loss_fn, data, optimizer, 3)
    moments = flat(optimizer.state[p]["exp_avg_sq"] for p in model.parameters()).numpy()
    metric = np.diag(np.sqrt(moments / (1 - 0.999**3)) + 1e-8)
    expected = Oracle(model, loss_fn, data).eigenvalues(metric)[-1]
    model.unused = torch.nn.Parameter(torch.ones(2).double())
    optimizer.add_param_group({"params": [model.unused]})
    assert effective_sharpness(model, loss_fn, data, optimizer).value == approx(expected, rel=1e-4)


@pytest.mark.parametrize("part", [False, True], ids=["whole model", "last layer"])
@pytest.mark.parametrize("kind", [NaturalGradient, KFAC])
def test_project_optimizers_precondition_with_their_own_p(kind, part):
    model, loss_fn, (x, y) = problem = classifier()
    trained, inputs = (model[2], model[:2](x).detach()) if part else (model, x)
    optimizer = kind(trained, loss_fn, lr=0.1, damping=0.05)
    gradient, before = Oracle(*problem).gradient, flat(model.parameters())
    optimizer.step(inputs, y)
    size = len(flat(trained.parameters()))
    inverse = np.zeros((31, 31))
    columns = [optimizer.preconditioner().solve(unit) for unit in torch.eye(size).double()]
    inverse[-size:, -size:] = torch.stack(columns)
    assert (before - flat(model.parameters())).numpy() == approx(0.1 * inverse @ gradient)
    expected = np.linalg.eigvals(inverse @ Oracle(*problem).hessian).real.max()
    assert effective_sharpness(*problem, optimizer).value == approx(expected, rel=1e-4)


# A huge eps holds an adaptive P fixed at eps · I.
FROZEN = {
    "GD": (lambda p: optim.SGD(p, lr=0.1), 1, 20),
    "Polyak": (lambda p: optim.SGD(p, lr=0.1, momentum=0.9), 1, 38),
    "dampened": (lambda p: optim.SGD(p, lr=0.1, momentum=0.5, dampening=0.4), 1, 50),
    "Nesterov": (lambda p: optim.SGD(p, lr=0.1, momentum=0.9, nesterov=True), 1, 38 / 2.8),
    "Adam": (lambda p: optim.Adam(p, lr=0.1, eps=1e12), 1e12, 380),
    "RMSprop": (lambda p: optim.RMSprop(p, lr=0.1, eps=1e12, momentum=0.5), 1e12, 30),
    "Adagrad": (lambda p: optim.Adagrad(p, lr=0.1, eps=1e12), 1e12, 20),
}


@pytest.mark.parametrize("name", FROZEN)
def test_the_threshold_separates_decay_from_growth_on_a_quadratic(name):
    make, metric, threshold = FROZEN[name]
    problem = quadratic([0.98 * threshold * metric, 1.02 * threshold * metric])
    weight = problem[0].weight
    weight.data *= 1e-100
    optimizer = make([weight])
    assert linear_threshold(Stepping(optimizer), 1, 0) == approx(threshold)
    train(*problem, optimizer, 100)
    earlier = weight.detach().abs()
    train(*problem, optimizer, 200)
    assert (weight.abs() > earlier).tolist() == [False, True]


def test_adagrads_threshold_follows_its_decayed_rate():
    problem = classifier()
    optimizer = optim.Adagrad(problem[0].parameters(), lr=0.1, lr_decay=0.5)
    train(*problem, optimizer, 5)
    assert linear_threshold(Stepping(optimizer), 1, 0) == approx(2 / (0.1 / 3))


def test_what_has_no_known_p_is_refused_by_name():
    model, loss_fn, data = classifier()
    weights = list(model.parameters())

    class SignSGD(optim.SGD):
        def step(self):
            pass

    for optimizer, error, message in [
        (optim.Adadelta(weights), TypeError, "Adadelta"),
        (optim.LBFGS(weights), TypeError, "LBFGS"),
        (SignSGD(weights), TypeError, "SignSGD"),
        (optim.SGD(weights, maximize=True), ValueError, "maximize"),
        (optim.Adam(weights), ValueError, "Adam has no preconditioner before its first step"),
        (optim.Adagrad(weights), ValueError, "before its first step"),
        (SPGD(weights, 0.1, 0.1), ValueError, "before its first step"),
        (KFAC(model, loss_fn, 0.1, 0.1), ValueError, "before its first step"),
        (NaturalGradient(model, loss_fn, 0.1, 0.1), ValueError, "before its first step"),
        (optim.SGD(copy.deepcopy(weights)), ValueError, "none of the model's"),
    ]:
        with pytest.raises(error, match=message):
            effective_sharpness(model, loss_fn, data, optimizer)
