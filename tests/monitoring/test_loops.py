"""What the monitor sees of the loops that people write."""

import copy
import io
import math
import random

import numpy as np
import pytest
import torch
from pytest import approx
from support.oracle import Oracle, flat
from support.problems import classifier, quadratic, train
from torch import nn, optim
from torch.utils import data

import effsharp
from effsharp import Monitor

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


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
    assert [row["step"] for row in monitor.rows] == [0, 1]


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


def test_any_other_optimizer_has_a_margin_and_no_s_eff():
    model, _, _ = problem = classifier()
    optim.SGD(model.parameters())  # from now on SGD.step runs hooks too
    monitor = Monitor(*problem, optimizer := Signs(model.parameters(), 0.1), every=1, tol=1e-8)
    oracle, before = Oracle(*problem), flat(model.parameters())
    train(*problem, optimizer)
    (row,), step = monitor.rows, (flat(model.parameters()) - before).numpy()
    assert row["sharpness"] == approx(oracle.eigenvalues()[-1])
    assert row["step_ratio"] == approx(step @ oracle.hessian @ step / -(oracle.gradient @ step))
    assert math.isnan(row["s_eff"])
    assert row["margin"] > 0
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
    monkeypatch.setattr("effsharp.monitoring.pace.perf_counter", lambda: now[0])
    optimizer = optim.SGD(problem[0].parameters(), 0.01)

    def pay(_):
        now[0] += 5

    monitor = Monitor(*problem, optimizer, every=1, budget=0.125, callback=pay)
    for _ in range(201):
        now[0] += 1
        train(*problem, optimizer)
    assert [row["step"] for row in monitor.rows] == [0, 81, 121, 161]
    assert all(row["margin"] > 0 for row in monitor.rows)


def test_spare_time_buys_eigenvalues(monkeypatch):
    """On a clock where a step takes 1, and a row 1, or 20 with eigenvalues."""
    problem, now = classifier(), [0.0]
    monkeypatch.setattr("effsharp.monitoring.pace.perf_counter", lambda: now[0])
    optimizer = optim.SGD(problem[0].parameters(), 0.01)

    def pay(row):
        now[0] += 20 if row["products"] else 1

    monitor = Monitor(*problem, optimizer, 20, eigenvalues="spare", budget=0.2, callback=pay)
    for _ in range(800):
        now[0] += 1
        train(*problem, optimizer)
    has_s_eff = monitor.to_frame()["s_eff"].notna()
    assert len(has_s_eff) == 40
    assert has_s_eff.sum() >= 3
    assert now[0] <= 800 * 1.2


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


@pytest.mark.parametrize("by_name", [False, True])
def test_stated_clipping_counts_inside_a_closure(by_name):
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

    assert first_row(0)["s_eff"] == approx(first_row(1)["s_eff"], rel=1e-3)
    assert first_row(0)["max_stable_lr"] == approx(first_row(1)["max_stable_lr"], rel=0.5)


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


def test_a_limit_that_falls_as_the_rate_is_raised():
    class Own(optim.SGD):
        pass

    rule = effsharp.StepRule(limit_if_raised=lambda factor: 2 / factor)
    effsharp.register_optimizer(Own, lambda *_: rule)
    problem = quadratic([4.0])
    row = effsharp.stability(*problem, Own(problem[0].parameters(), 0.02), 1, dataset_size=1)
    assert row["max_stable_lr"] == approx(0.02 * 5)  # where 0.02 m · 4 = 2/m
