"""What the monitor sees of the loops that people write."""

import copy
import io
import itertools
import math
import random

import numpy as np
import pytest
import torch
from pytest import approx
from schedulefree import AdamWScheduleFree
from support.oracle import Oracle, flat
from support.problems import classifier, train
from torch import nn, optim
from torch.utils import data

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
    with pytest.warns(UserWarning, match="no margin: the preconditioner of .*Signs"):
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
    assert [row["step"] for row in monitor.rows] == [0, 82, 122, 162]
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


def monitored(steps, step, model=None, optimizer=None, probe=slice(16), **options):
    """The rows of a run in which `step(t, loss_on, optimizer)` takes each step."""
    plain, loss_fn, (x, y) = classifier(64)
    model = model(plain) if model else plain
    optimizer = optimizer(model) if optimizer else optim.SGD(model.parameters(), 0.01)
    monitor = Monitor(model, loss_fn, (x[probe], y[probe]), optimizer, **options)
    for t in range(steps):
        model.zero_grad()
        step(t, lambda rows: loss_fn(model(x[rows]), y[rows]), optimizer)
    return monitor.rows


def on(rows):
    def step(t, loss_on, optimizer):
        loss_on(rows(t)).backward()
        optimizer.step()

    return step


def test_a_probe_that_starts_every_epoch_is_no_full_batch():
    epoch = [slice(16), slice(16, 32), slice(32, 48), slice(48, 50)]
    assert monitored(5, on(lambda t: epoch[t % 4]), every=4)[1]["noise"] > 0


def test_a_budget_does_not_hide_the_batch_before_a_short_one(monkeypatch):
    monkeypatch.setattr("effsharp.monitoring.budget.perf_counter", itertools.count().__next__)
    rows = monitored(20, on(lambda t: slice(20, 40 if t % 2 == 0 else 22)), every=1, budget=0.4)
    assert len(rows) > 2
    assert {row["batch_size"] for row in rows} == {20}


def test_full_batches_under_dropout_are_not_passed_in_silence():
    with pytest.warns(UserWarning, match="draws random numbers"):
        monitored(1, on(lambda _: slice(16)), lambda m: nn.Sequential(nn.Dropout(), m))


def test_a_loss_that_climbs_under_a_positive_margin_is_reported():
    model, x = nn.Linear(4, 1), torch.randn(32, 4)
    optimizer = optim.SGD(model.parameters(), 0.2)
    monitor = Monitor(model, nn.MSELoss(), (x, x[:, :1]), optimizer, every=3, dataset_size=32)
    with pytest.warns(UserWarning, match="has grown"):
        for _ in range(4):
            optimizer.zero_grad()
            (8 * nn.MSELoss()(model(x), x[:, :1])).backward()
            optimizer.step()
    assert monitor.rows[-1]["margin"] > 0


@pytest.mark.parametrize("by_name", [False, True])
def test_clipping_inside_a_closure_counts(by_name):
    def step(_, loss_on, optimizer):
        def closure():
            loss_on(slice(16)).backward()
            nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], 1e-3)

        optimizer.step(closure=closure) if by_name else optimizer.step(closure)

    assert monitored(1, step, clip=1e-3)[0]["clip_factor"] < 0.1


def test_a_warm_up_from_zero_keeps_the_groups_rates():
    def first_row(factor):
        def make(model):
            first, *rest = model.parameters()
            optimizer = optim.SGD([{"params": first}, {"params": rest, "lr": 1}], 0.01)
            optim.lr_scheduler.LambdaLR(optimizer, lambda _: factor)
            return optimizer

        torch.manual_seed(0)
        return monitored(1, on(lambda _: slice(16)), optimizer=make)[0]

    assert first_row(0)["max_stable_lr"] == approx(first_row(1)["max_stable_lr"], rel=1e-3)


def test_an_optimizer_that_never_steps_is_reported():
    def step(_, loss_on, optimizers):
        loss_on(slice(16)).backward()
        optimizers[0].step()

    with pytest.warns(UserWarning, match="does not step"):
        monitored(101, step, optimizer=lambda m: [optim.SGD([p], 0.01) for p in m.parameters()])


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState, random.Random])
def test_generators_that_the_data_holds_are_left_as_they_were(make):
    model, loss_fn, (x, y) = classifier(16)

    class Jittered(data.TensorDataset):
        def __getitem__(self, i):
            return x[i] + self.rng.random(), y[i]

    (jittered := Jittered(x)).rng = make(0)
    sampler = data.RandomSampler(range(8), generator=torch.Generator())
    order = data.BatchSampler(sampler, 4, drop_last=False)
    loader = data.DataLoader(data.Subset(jittered, range(8)), batch_sampler=order)
    optimizer = optim.SGD(model.parameters(), 0.1)
    effsharp.stability(model, loss_fn, loader, optimizer, 4)
    effsharp.rehearse(model, loss_fn, loader, optimizer, 4, steps=2, orders=1, tol=1)
    assert jittered.rng.random() == make(0).random()
    assert sampler.generator.get_state().equal(torch.Generator().get_state())


def test_lists_that_a_pass_fills_are_left_as_they_were():
    model, loss_fn, batch = classifier(16)
    model.history = history = {"sizes": (sizes := [1])}
    model.register_forward_hook(lambda m, x, _: m.history["sizes"].append(len(x)))
    effsharp.sharpness(model, loss_fn, batch)
    assert model.history is history
    assert history["sizes"] is sizes
    assert sizes == [1]


def test_rehearse_refuses_another_models_optimizer():
    model, loss_fn, batch = classifier(16)
    with pytest.raises(ValueError, match="holds none"):
        effsharp.rehearse(model, loss_fn, batch, optim.SGD(nn.Linear(1, 1).parameters(), 0.1), 4)


def test_a_schedule_free_rate_can_be_raised_as_advised():
    model, x = nn.Linear(8, 1, bias=False).double(), torch.randn(64, 8).double()
    problem = model, nn.MSELoss(), (x + x[:, :1], torch.zeros(64, 1).double())
    model.weight.data *= 1e-20  # so that eps holds P fixed
    optimizer = AdamWScheduleFree(model.parameters(), 100, eps=1e4)
    optimizer.train()
    train(*problem, optimizer, 300)
    advised = effsharp.stability(*problem, optimizer, 64, dataset_size=64)["max_stable_lr"]
    assert 1 / 6 < advised / effsharp.rehearse(*problem, optimizer, 64, orders=1) < 1
