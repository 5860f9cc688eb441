"""What the monitor sees of the loops that people write."""

import copy
import io
import itertools
import math

import pytest
import torch
from pytest import approx
from support.oracle import Oracle, flat
from support.problems import classifier, train
from torch import nn, optim

import effsharp
from effsharp import Monitor
from effsharp.optim import KFAC

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def seen(passes, probe=slice(16), **options):
    """The batch size, and whether it has noise, if `passes(backward)` makes each gradient."""
    model, loss_fn, (x, y) = classifier(64)
    optimizer = optim.SGD(model.parameters(), 0.01)
    monitor = Monitor(model, loss_fn, (x[probe], y[probe]), optimizer, every=2, **options)

    def backward(rows):
        loss_fn(model(x[rows]), y[rows]).backward()

    for step in range(3):
        optimizer.zero_grad()
        passes(backward, step=step, model=model, x=x)
        optimizer.step()
    return monitor.rows[-1]["batch_size"], monitor.rows[-1]["noise"] > 0


def test_accumulated_batches_add_up():
    assert seen(lambda b, **_: [b(slice(i, i + 5)) for i in (20, 30, 40)]) == (15, True)


def test_a_batch_is_full_only_if_it_holds_the_probe():
    assert seen(lambda b, **_: b(slice(16, 32))) == (16, True)
    assert seen(lambda b, **_: b(torch.randperm(16))) == (16, False)
    assert seen(lambda b, **_: [b(slice(8, 64)), b(slice(8))]) == (64, False)
    assert seen(lambda b, step, **_: b(slice(16, 32) if step == 1 else slice(16))) == (16, True)
    assert seen(lambda b, **_: b(slice(16, 32)), dataset_size=16) == (16, False)
    assert seen(lambda b, **_: b(slice(16)), dataset_size=64) == (16, True)
    assert seen(lambda b, **_: b(slice(16)), batch_size=4) == (4, True)


def test_an_epochs_short_last_batch_does_not_count():
    assert seen(lambda b, step, **_: b(slice(20, 23 if step == 2 else 30))) == (10, True)


@pytest.mark.parametrize("set_to_none", [True, False])
def test_passes_that_do_not_train_do_not_count(set_to_none):
    def passes(backward, model, x, **_):
        backward(slice(40, 60))
        model.zero_grad(set_to_none)
        model(x)
        effsharp.sharpness(model, nn.MSELoss(), (x, x))
        backward(slice(20, 24))
        backward(slice(20, 24))

    assert seen(passes) == (4, True)


def test_a_loop_that_cannot_be_seen_has_no_margin_until_the_size_is_given():
    def passes(_, model, x, **__):
        model.forward(x[:4]).sum().backward()

    with pytest.warns(UserWarning, match="Pass batch_size="):
        assert math.isnan(seen(passes)[0])
    assert seen(passes, batch_size=4) == (4, True)


def test_sequences_are_counted_and_not_their_tokens():
    model = nn.Sequential(nn.Embedding(5, 5), nn.Flatten(0, 1))
    tokens, optimizer = torch.randint(5, (20, 7)), optim.SGD(model.parameters(), 0.1)
    monitor = Monitor(model, nn.CrossEntropyLoss(), (tokens, tokens.flatten()), optimizer)
    train(model, nn.CrossEntropyLoss(), (tokens[:3], tokens[:3].flatten()), optimizer)
    assert monitor.rows[0]["batch_size"] == 3


def test_an_optimizer_that_takes_the_batch_shows_it_too():
    model, loss_fn, (x, y) = problem = classifier()
    monitor = Monitor(*problem, optimizer := KFAC(model, loss_fn, 0.1, 0.1))
    optimizer.step(x[:5], y[:5])
    assert monitor.rows[0]["batch_size"] == 5


def test_copies_and_pickles_of_a_watched_model_do_not_hold_the_monitor():
    model, _, (x, _) = problem = classifier()
    with Monitor(*problem, optim.SGD(model.parameters())):
        torch.save(model, file := io.BytesIO())
        assert b"effsharp" not in file.getvalue()
        assert torch.equal(copy.deepcopy(model)(x), model(x))
    assert not model._forward_hooks


@pytest.mark.parametrize("fused", [False, True])
def test_a_step_that_the_scaler_skips_is_no_step(fused):
    torch.manual_seed(0)
    model, data = nn.Linear(3, 2), (torch.randn(8, 3), torch.randn(8, 2))
    optimizer = optim.AdamW(model.parameters(), fused=fused)
    scaler, monitor = torch.amp.GradScaler("cpu"), Monitor(model, nn.MSELoss(), data, optimizer, 1)
    for factor in (math.inf, 1, math.inf, 1):
        optimizer.zero_grad()
        scaler.scale(factor * nn.MSELoss()(model(data[0].clone()), data[1])).backward()
        scaler.step(optimizer)
        scaler.update()
    assert [(row["step"], row["batch_size"]) for row in monitor.rows] == [(0, 8), (1, 8)]


def test_an_optimizer_that_sits_out_steps_delays_the_row():
    model, loss_fn, (x, y) = problem = classifier()
    often, seldom = (optim.SGD(model[i].parameters(), 0.1) for i in (0, 2))
    monitor = Monitor(*problem, [often, seldom], every=4)
    for step in range(8):
        model.zero_grad()
        loss_fn(model(x), y).backward()
        often.step()
        if step % 2:
            seldom.step()
    assert [row["step"] for row in monitor.rows] == [1, 5]


class Signs(optim.SGD):
    def step(self):
        for p in self.param_groups[0]["params"]:
            p.grad.sign_()
        super().step()


def test_any_other_optimizer_is_watched_without_a_margin():
    model, _, _ = problem = classifier()
    optim.SGD(model.parameters())  # from now on SGD.step runs hooks too
    monitor = Monitor(*problem, optimizer := Signs(model.parameters(), 0.1), every=1, tol=1e-8)
    oracle, before = Oracle(*problem), flat(model.parameters())
    with pytest.warns(UserWarning, match="no margin: the preconditioner of Signs"):
        train(*problem, optimizer)
    (row,), step = monitor.rows, (flat(model.parameters()) - before).numpy()
    assert row["sharpness"] == approx(oracle.eigenvalues()[-1])
    assert row["step_ratio"] == approx(step @ oracle.hessian @ step / -(oracle.gradient @ step))
    assert all(math.isnan(row[name]) for name in ("s_eff", "margin", "max_stable_lr"))
    top = torch.linalg.eigh(torch.tensor(oracle.hessian)).eigenvectors[:, -1].square()
    expected = {"0": top[:16].sum().item(), "2": top[16:].sum().item()}
    assert monitor.layers().set_index("layer")["share"].to_dict() == approx(expected)


def test_layers_share_the_mode_of_p_inverse_h():
    model, _, _ = problem = classifier()
    optimizer = optim.SGD([{"params": model[i].parameters(), "lr": 10.0**-i} for i in (0, 2)])
    monitor = Monitor(*problem, optimizer, tol=1e-8)
    root = torch.tensor([1.0] * 16 + [0.1] * 15).double()
    top = torch.linalg.eigh(root[:, None] * torch.tensor(Oracle(*problem).hessian) * root)[1][:, -1]
    train(*problem, optimizer)
    assert monitor.layers()["share"].tolist() == approx(
        [p.square().sum().item() for p in top.split(16)]
    )


def test_a_budget_spaces_rows_by_their_cost(monkeypatch):
    """On a clock where a step takes 1 and a row 5."""
    problem, now = classifier(), [0.0]
    monkeypatch.setattr("effsharp.monitoring.budget.perf_counter", lambda: now[0])
    optimizer = optim.SGD(problem[0].parameters(), 0.01)

    def pay(_):
        now[0] += 5

    monitor = Monitor(*problem, optimizer, every=1, budget=0.125, callback=pay)
    for _ in range(201):
        now[0] += 1
        train(*problem, optimizer)
    assert [row["step"] for row in monitor.rows] == [0, 81, 121, 161]
    assert all(row["margin"] > 0 for row in monitor.rows)


def test_the_noise_is_averaged_across_rows_and_follows_a_jump():
    torch.manual_seed(0)
    model, x = nn.Linear(5, 1, bias=False), torch.randn(500, 5)
    optimizer = optim.SGD(model.parameters(), 0.0)
    monitor = Monitor(model, nn.MSELoss(), (x, x[:, :1]), optimizer, every=1)
    for step, rows in zip(range(12), itertools.cycle(torch.arange(500).split(4)), strict=False):
        x *= 3 if step == 10 else 1
        train(model, nn.MSELoss(), (x[rows], x[rows, :1]), optimizer)
    frame = monitor.to_frame()
    assert frame["noise"].tolist() == approx([3] * 10 + [27] * 2, rel=0.4)
    assert (frame["noise_error"] / frame["noise"])[5:10].max() < 0.11
