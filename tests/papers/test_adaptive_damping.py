"""The rules for the damping, against the same rules written with dense matrices."""

import copy

import pytest
import torch
from support.specs import linear_spec, run
from torch.func import functional_call, grad, hessian, jacrev
from torch.nn.utils import parameters_to_vector

from effsharp.errors import InputError
from effsharp.experiments.loop.training import prepare
from effsharp.experiments.specs.spec import RunSpec

MODEL = {"name": "mlp", "depth": 2, "width": 3, "activation": "tanh"}


def settings(rule, **changes):
    shared = {"name": "adaptive_damping", "fisher": "gauss_newton", "lr": 1.0, "damping": 0.01}
    return shared | {"rule": rule} | changes


def prepared(optimizer):
    return prepare(RunSpec.from_dict(linear_spec(model=MODEL, optimizer=optimizer)))


def dense(started):
    model, (x, y) = started.learner.model, started.dataset.train
    shapes = {name: p.shape for name, p in model.named_parameters()}

    def output(theta):
        parts = theta.split([shape.numel() for shape in shapes.values()])
        weights = {n: p.view(s) for (n, s), p in zip(shapes.items(), parts, strict=True)}
        return functional_call(model, weights, (x,)).flatten()

    def fisher(theta):
        jacobian = jacrev(output)(theta)
        return 2 * jacobian.T @ jacobian / len(x)

    return lambda theta: (output(theta) - y.flatten()).square().mean(), fisher


def position(started):
    return parameters_to_vector(started.learner.model.parameters()).detach()


def damping(started):
    return started.learner.optimizer.param_groups[0]["damping"]


@pytest.mark.parametrize("lr", [0.5, 1.0, 1.9])
def test_levenberg_marquardt_keeps_undoes_and_damps_as_the_dense_rule_does(lr):
    started = prepared(settings("levenberg_marquardt", lr=lr, damping=1e-6))
    (loss, fisher), theta, gamma = dense(started), position(started), 1e-6
    ratios = []
    for _ in range(30):
        g, matrix = grad(loss)(theta), fisher(theta)
        step = -lr * torch.linalg.solve(matrix + gamma * torch.eye(len(g), dtype=g.dtype), g)
        ratio = (loss(theta + step) - loss(theta)) / (g @ step + step @ matrix @ step / 2)
        theta = theta + step if ratio > 0 else theta
        gamma *= 1.5 if ratio < 0.25 else 1 / 1.5 if ratio > 0.75 else 1
        ratios.append(ratio)
        started.learner.step(*started.dataset.train)
        assert damping(started) == pytest.approx(gamma)
    assert torch.allclose(position(started), theta, atol=1e-6)
    assert min(ratios) < 0 < 0.75 < max(ratios)


def test_the_margin_rule_scales_the_damping_by_the_measured_load():
    started = prepared(settings("margin", period=2))
    loss, fisher = dense(started)
    matrix = fisher(position(started))
    metric = matrix + 0.01 * torch.eye(len(matrix), dtype=matrix.dtype)
    started.learner.step(*started.dataset.train)
    s_eff = torch.linalg.eigvals(metric.inverse() @ hessian(loss)(position(started))).real.max()
    assert (first := damping(started)) == pytest.approx(0.01 * s_eff.item() / 2 / 0.8, rel=0.02)
    started.learner.step(*started.dataset.train)
    assert damping(started) == first


def test_the_papers_decay():
    started = prepared(settings("decay", damping=0.1))
    for _ in range(11):
        started.learner.step(*started.dataset.train)
    assert damping(started) == pytest.approx(0.1 / 1.1)


@pytest.mark.parametrize("rule", ["margin", "levenberg_marquardt", "decay"])
def test_a_rule_resumes_from_its_state(rule):
    whole, resumed = (prepared(settings(rule)) for _ in range(2))
    for _ in range(3):
        whole.learner.step(*whole.dataset.train)
    resumed.learner.load_state_dict(copy.deepcopy(whole.learner.state_dict()))
    for each in (whole, resumed) * 3:
        each.learner.step(*each.dataset.train)
    assert torch.equal(position(whole), position(resumed))


def test_an_exact_fit_does_not_drive_the_damping_out_of_range():
    result = run(optimizer=settings("margin", period=1), steps=100)
    assert result.status == "finished"
    assert result.records["training"]["loss"][-1] < 1e-20


def test_a_period_that_would_do_nothing_is_refused():
    with pytest.raises(InputError, match="period needs"):
        prepared(settings("decay", period=2))
