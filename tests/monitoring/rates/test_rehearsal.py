import copy
import math

import pytest
import pytorch_optimizer
import torch
from pytest import approx
from support.digits import LOSS, X, Y, network
from support.problems import classifier, train
from torch import nn, optim
from torch.utils.data import DataLoader, TensorDataset

import effsharp
from effsharp.optim import KFAC


@pytest.mark.parametrize("lr", [1e-4, 30.0])
@pytest.mark.parametrize(("momentum", "limit"), [(0, 2), (0.5, 3)])
def test_on_a_quadratic_it_finds_the_threshold(lr, momentum, limit):
    model, data = nn.Linear(1, 1, bias=False), (torch.ones(4, 1), torch.zeros(4, 1))

    def penalised(output, target):
        return nn.MSELoss()(output, target) + model.weight.square().sum()

    optimizer = optim.SGD(model.parameters(), lr, momentum)
    found = effsharp.rehearse(model, penalised, data, optimizer, 4, tol=0.01, orders=1, steps=50)
    assert found == approx(limit / 4, rel=0.02)


def test_small_batches_lower_it_as_the_mean_square_says():
    """On d white inputs a step multiplies the loss by 1 − 4η + 4η²(1 + (d + 1)/b)."""
    x = torch.randn(4000, 50)
    problem = nn.Linear(50, 1, bias=False), nn.MSELoss(), (x, x.sum(1, keepdim=True))
    found = effsharp.rehearse(*problem, optim.SGD(problem[0].parameters()), 4, steps=200, tol=0.1)
    assert found == approx(1 / (1 + 51 / 4), rel=0.15)


def bounded(output, labels):
    return 1 - output.softmax(1).gather(1, labels[:, None]).mean()


@pytest.mark.parametrize("has_trained", [False, True])
@pytest.mark.parametrize(
    "loss_fn", [bounded, lambda f, y: LOSS(f, y) - 5, nn.CrossEntropyLoss(reduction="sum")]
)
def test_it_judges_any_loss_by_harm_in_few_steps(loss_fn, has_trained):
    model, steps = network(), []
    chance, optimizer = loss_fn(0 * model(X), Y).item(), optim.Adam(model.parameters(), 0.01)
    train(model, loss_fn, (X, Y), optimizer, 30 * has_trained)
    with model.register_forward_hook(lambda *_: steps.append(model[1].training)):
        found = effsharp.rehearse(model, loss_fn, (X, Y), optimizer, 32)
    assert sum(steps) < 200

    def gain(lr):
        other, own = copy.deepcopy((model, optimizer))
        own.param_groups[0]["lr"] = lr
        for rows in torch.randint(len(X), (20, 32)):
            train(other, loss_fn, (X[rows], Y[rows]), own)
        return chance - loss_fn(other(X), Y).item()

    assert gain(found * 3) < max(gain(found / k) for k in (3, 10)) / 2 < gain(found / 3)


@pytest.mark.parametrize("name", ["AdamW", "SOAP", "KFAC", "LBFGS", "two"])
def test_it_leaves_no_trace(name):
    def run(rehearses):
        torch.manual_seed(0)
        layers = nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(0.3), nn.Linear(8, 3)
        model, loss_fn = nn.Sequential(*layers), nn.CrossEntropyLoss()
        loader = DataLoader(TensorDataset(torch.randn(24, 3), torch.arange(24) % 3), 6, True)
        optimizers = {
            "AdamW": lambda: [optim.AdamW(model.parameters())],
            "SOAP": lambda: [pytorch_optimizer.SOAP(model.parameters())],
            "KFAC": lambda: [KFAC(model, loss_fn, 0.01, 0.1, momentum=0.9)],
            "LBFGS": lambda: [optim.LBFGS(model.parameters(), 0.1, max_iter=2)],
            "two": lambda: [optim.Adam(model[:2].parameters()), optim.SGD(model[3].parameters())],
        }[name]()
        scheduler, steps = optim.lr_scheduler.ExponentialLR(optimizers[0], 0.9), []
        optimizers[0].register_step_post_hook(lambda *_: steps.append(1))
        for index, (x, y) in enumerate(loader):

            def closure(x=x, y=y):
                model.zero_grad()
                (loss := loss_fn(model(x), y)).backward()
                return loss

            closure()
            if rehearses and index == 2:
                found = effsharp.rehearse(model, loss_fn, loader, optimizers, 6, steps=5, tol=1)
                assert 0 < found < math.inf
            for optimizer in optimizers:
                optimizer.step(*{"KFAC": (x, y), "LBFGS": (closure,)}.get(name, ()))
            scheduler.step()
        return [*model.state_dict().values(), torch.get_rng_state(), torch.tensor(steps)]

    assert all(map(torch.equal, run(False), run(True)))


def test_a_monitor_does_not_see_it_and_bad_input_is_named():
    model, *_ = problem = classifier()
    optimizer = optim.Adam(model.parameters())
    monitor = effsharp.Monitor(*problem, optimizer, every=1)
    train(*problem, optimizer)
    before = copy.deepcopy(optimizer.state_dict()["state"])
    effsharp.rehearse(*problem, optimizer, 4, steps=3)
    with pytest.raises(ValueError, match="batch_size is 13, with 12"):
        effsharp.rehearse(*problem, optimizer, 13)
    torch.testing.assert_close(optimizer.state_dict()["state"], before, rtol=0, atol=0)
    assert (monitor.step, len(monitor.rows)) == (1, 1)
