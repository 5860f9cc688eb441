"""The rate of ruin: against a closed form and a sweep, for any optimizer, with nothing stated."""

import math

import numpy as np
import pytest
import pytorch_optimizer
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from support.digits import LOSS, X, Y, network, watched
from support.problems import quadratic, train
from torch import nn, optim

import effsharp

pytestmark = pytest.mark.filterwarnings("ignore:The run is ruined")


def limit(monitor):
    return monitor.to_frame().max_stable_lr[1:].median()


def test_the_stretch_is_that_of_the_dense_quadratic():
    problem, curvature = quadratic([1.0, 4.0]), np.array([1.0, 4.0])
    optimizer = optim.SGD(problem[0].parameters(), 0.02)
    monitor = effsharp.Monitor(*problem, optimizer, every=20, eigenvalues=False)
    train(*problem, optimizer, 21)
    start, now, end = ((1 - 0.02 * curvature) ** t for t in (17, 20, 21))
    level, d = (2.5 + curvature @ now**2 / 2) / 2 + 0.4 * 2.5, end - start
    k = np.roots([curvature @ d**2 / 2, curvature @ (start * d), curvature @ start**2 / 2 - level])
    assert monitor.rows[1]["max_stable_lr"] == approx(0.02 * (1 + 1.4 * (k.max() - 1)), rel=0.1)


@pytest.mark.parametrize(
    ("kind", "best"), [(optim.AdamW, 1e-2), (pytorch_optimizer.Lion, 2e-3), (optim.RMSprop, 3e-3)]
)
def test_the_estimate_lies_between_rates_that_learn_and_rates_that_do_not(kind, best):
    found = limit(watched(kind, best))
    assert watched(kind, found / 4).rows[-1]["loss"] < math.log(10) / 2
    assert not watched(kind, found * 10).rows[-1]["loss"] < math.log(10) / 2


@given(
    st.lists(st.floats(0.01, 100), min_size=1, max_size=4),
    st.floats(0.01, 1.2),
    st.sampled_from([0, 0.5, 0.9]),
)
def test_it_is_never_too_bold_on_a_quadratic(eigenvalues, load, momentum):
    problem, exact = quadratic(eigenvalues), (2 + 2 * momentum) / max(eigenvalues)
    optimizer = optim.SGD(problem[0].parameters(), load * exact, momentum)
    monitor = effsharp.Monitor(*problem, optimizer, every=4, tol=1e-6)
    train(*problem, optimizer, 9)
    assert monitor.rows[0]["max_stable_lr"] == approx(exact, rel=1e-5)
    assert not any(row["max_stable_lr"] > exact * (1 + 1e-5) for row in monitor.rows)


def test_full_batches_that_have_converged_under_kfac_are_not_called_safe_at_any_rate():
    def rows(lr):
        optimizer = effsharp.optim.KFAC(model := network(), LOSS, lr, 0.1)
        sizes = {"batch_size": 60, "dataset_size": 60}
        monitor = effsharp.Monitor(model, LOSS, (X[:60], Y[:60]), optimizer, 60, **sizes)
        for _ in range(61):
            optimizer.step(X[:60], Y[:60])
        return monitor.rows

    found = rows(0.3)[-1]
    assert found["margin"] >= 0.75
    assert found["max_stable_lr"] <= max(1.2, 0.3 * found["threshold"] / found["s_eff"]) * 1.001


def test_the_linear_limit_caps_mini_batches():
    frame = watched(optim.SGD, 0.3, eigenvalues=True).to_frame()
    linear, free = 2 / frame.s_eff, watched(optim.SGD, 0.3).to_frame().max_stable_lr
    assert (linear < free).any()
    assert frame.max_stable_lr.tolist() == approx(np.minimum(linear, free).tolist(), rel=0.25)


@pytest.mark.parametrize("eigenvalues", [False, True])
@pytest.mark.parametrize("summed", [nn.CrossEntropyLoss(reduction="sum"), lambda *a: 32 * LOSS(*a)])
def test_the_reduction_need_not_be_stated(summed, eigenvalues):
    options = {"momentum": 0.9, "eigenvalues": eigenvalues}
    mean = limit(watched(optim.SGD, 0.05, **options))
    assert 32 * limit(watched(optim.SGD, 0.05 / 32, loss_fn=summed, **options)) == approx(mean, 0.3)


def test_nor_need_clipping():
    frame = watched(optim.SGD, 10.0, clip=0.02, eigenvalues=True).to_frame()
    assert frame.loss.iloc[-1] < math.log(10) / 2
    assert (frame.s_eff > frame.threshold).any()
    assert (frame.margin > 0).all()


class Inside(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = network()

    def forward(self, x, y):
        return LOSS(self.net(x), y)


def test_a_loss_inside_the_model_gives_the_same_rows():
    def rows(model, loss_fn, inputs):
        optimizer = optim.AdamW(model.parameters(), 1e-2)
        monitor = effsharp.Monitor(model, loss_fn, (inputs, Y[:64]), optimizer, eigenvalues=False)
        for _ in range(21):
            optimizer.zero_grad()
            LOSS(getattr(model, "net", model)(X[:500]), Y[:500]).backward()
            optimizer.step()
        return monitor.to_frame().drop(columns="suspect")

    inside = rows(Inside(), lambda loss, _: loss, (X[:64], Y[:64]))
    assert inside.equals(rows(network(), LOSS, X[:64]))


@pytest.mark.parametrize("first", [0, 1e-9, 1e-3])
def test_the_first_row_does_not_depend_on_the_warm_up(first):
    def first_row(factor):
        optimizer = optim.AdamW((model := network()).parameters(), 1e-3)
        optim.lr_scheduler.LambdaLR(optimizer, lambda _: factor)
        monitor = effsharp.Monitor(model, LOSS, (X[:128], Y[:128]), optimizer, tol=0.1)
        train(model, LOSS, (X[-32:], Y[-32:]), optimizer)
        return monitor.rows[0]["max_stable_lr"]

    # A step that has not moved is tried on the probe's own examples, which flatter it.
    assert 0.8 < first_row(first) / first_row(1) < 2


def test_steps_that_are_lost_to_rounding_give_no_margin():
    frame = watched(optim.AdamW, 1e-12).to_frame()
    assert frame.margin.isna().all()


def test_a_loss_that_differentiates_the_output():
    class Residual(nn.Sequential):
        def forward(self, x):
            x = x.clone().requires_grad_()
            return torch.autograd.grad(super().forward(x).sum(), x, create_graph=True)[0]

    model, x = Residual(nn.Linear(1, 8), nn.Tanh(), nn.Linear(8, 1)), torch.randn(32, 1)
    problem, optimizer = (model, nn.MSELoss(), (x, x.cos())), optim.Adam(model.parameters(), 0.01)
    monitor = effsharp.Monitor(*problem, optimizer, eigenvalues=False)
    train(*problem, optimizer, 21)
    assert (monitor.to_frame().margin > 0).all()


def test_a_loss_that_refuses_changed_outputs_does_not_end_the_run():
    def loss_fn(output, y):
        return -torch.distributions.Normal(output[:, 0], output[:, 1]).log_prob(y).mean()

    model, x = nn.Linear(1, 2), torch.rand(32, 1)
    model.bias.data[1] = 3  # the scale, which a long stretch makes negative
    problem, optimizer = (model, loss_fn, (x, x[:, 0])), optim.Adam(model.parameters(), 0.01)
    monitor = effsharp.Monitor(*problem, optimizer, eigenvalues=False)
    train(*problem, optimizer, 11)
    assert math.isnan(monitor.rows[0]["blind_loss"])
    assert 0.01 < monitor.rows[1]["max_stable_lr"] < 3


class Mapped(nn.Sequential):
    def forward(self, x):
        return torch.vmap(super().forward)(x)


class Guarded(nn.Sequential):
    def forward(self, x):
        if not (logits := super().forward(x)).std() > 0:
            raise FloatingPointError
        return logits


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize(
    "wrap",
    [
        torch.jit.script,
        lambda net: nn.Sequential(torch.jit.script(net[0]), *net[1:]),
        lambda net: Mapped(*net),
        lambda net: Guarded(*net),
    ],
)
def test_models_that_are_hard_to_look_into(wrap):
    assert (watched(optim.AdamW, 3e-3, wrap(network())).to_frame().margin > 0).all()


def test_a_pass_that_writes_frozen_weights_leaves_no_trace():
    table = nn.Embedding(20, 4, max_norm=0.1).requires_grad_(False)
    model, labels = nn.Sequential(table, nn.Linear(4, 3)), torch.randint(3, (10,))
    optimizer, unseen = optim.Adam(model[1].parameters()), table.weight[10:].clone()
    monitor = effsharp.Monitor(
        model, LOSS, (torch.arange(10, 20), labels), optimizer, eigenvalues=False
    )
    train(model, LOSS, (torch.arange(10), labels), optimizer)
    assert monitor.rows[0]["margin"] > 0
    assert torch.equal(table.weight[10:], unseen)


@pytest.mark.parametrize(
    "make",
    [
        lambda m: optim.LBFGS(m.parameters(), 0.1, max_iter=2),
        lambda m: effsharp.optim.KFAC(m, LOSS, 0.01, 0.1),
        lambda m: [optim.Muon([m[2].weight]), optim.AdamW(m[0].parameters())],
    ],
)
def test_a_checkpoint_of_any_optimizer_has_a_margin(make):
    model = network()
    before = [p.clone() for p in model.parameters()]
    row = effsharp.stability(model, LOSS, (X[:128], Y[:128]), make(model), eigenvalues=False)
    assert 0 < row["max_stable_lr"] < math.inf
    assert all(map(torch.equal, before, model.parameters()))
    assert all(p.grad is None for p in model.parameters())
