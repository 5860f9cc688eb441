import copy

import pytest
import torch
from support.gauss_newton_oracle import jacobian, network
from support.sgn_oracle import moved, weights
from torch import nn

from effsharp.optim.sgn.optimizer import FORMS, SGN

CASES = {
    "one output": (1, None, lambda f, y: f - y),
    "squares": (3, None, lambda f, y: f - y),
    "labels": (
        3,
        nn.CrossEntropyLoss(reduction="sum"),
        lambda f, y: f.softmax(1) - torch.eye(3)[y],
    ),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("count", [2, 70])
@pytest.mark.parametrize("case", CASES)
def test_steps_agree_with_dense_matrices(case, count, form):
    torch.manual_seed(0)
    outputs, loss_fn, slope = CASES[case]
    model = network(2, 4, outputs)
    start, theta = copy.deepcopy(model), weights(model)
    optimizer = SGN(model, lr=1, loss_fn=loss_fn, form=form)
    metric = torch.eye(len(theta), dtype=torch.float64)
    for _ in range(4):
        x = torch.randn(count, 2, dtype=torch.float64)
        y = torch.randint(3, (count,)) if loss_fn else torch.randn(count, outputs).double()
        optimizer.step(x, y)
        twin = moved(start, theta)
        rows = jacobian(twin, f := twin(x))
        metric += rows.T @ rows
        theta = theta - torch.linalg.solve(metric, slope(f.detach(), y).flatten() @ rows)
    assert (weights(model) - theta).norm() < 1e-9
    assert optimizer.log_determinant == pytest.approx(metric.logdet().item())


def test_labels_need_a_loss_that_takes_them():
    with pytest.raises(ValueError, match="CrossEntropyLoss"):
        SGN(nn.Linear(2, 3)).step(torch.ones(3, 2), torch.arange(3))


def test_class_numbers_are_not_broadcast_against_the_outputs():
    optimizer = SGN(nn.Linear(3, 4), loss_fn=nn.MSELoss(reduction="sum"))
    with pytest.raises(ValueError, match="output's shape"):
        optimizer.step(torch.randn(4, 3), torch.arange(4))


def test_a_float32_jacobian_takes_no_pass_for_each_example(monkeypatch):
    monkeypatch.delattr("effsharp.curvature.preconditioners.per_example._one_by_one")
    model, x = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 2)), torch.randn(50, 3)
    optimizer = SGN(model, lr=1)
    assert optimizer.step(x, x[:, :2]) > optimizer.step(x, x[:, :2])
