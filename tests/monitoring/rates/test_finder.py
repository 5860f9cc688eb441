"""What `find_lr` answers."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot
from pytest import approx
from support.digits import LOSS, X, Y, network
from support.problems import cut, train
from torch import nn, optim

import effsharp
from effsharp.monitoring.trials.schedules import shrunk

TRAIN, TEST = (X[:1400], Y[:1400]), (X[1400:], Y[1400:])


def ramp(steps):
    return lambda step: min((step + 1) / (0.1 * steps), 1, (steps - step) / (0.2 * steps))


def advice_for(kind=optim.AdamW, lr=1e-3, data=TRAIN, loss_fn=LOSS, steps=200, **options):
    optimizer = kind((model := network()).parameters(), lr)
    return effsharp.find_lr(model, loss_fn, data, optimizer, 32, steps, ramp(steps), **options)


def final_loss(kind, lr, data=TRAIN, steps=200):
    optimizer = kind((model := network()).parameters(), lr)
    scheduler = optim.lr_scheduler.LambdaLR(optimizer, ramp(steps))
    for rows in torch.randint(len(data[1]), (steps, 32)):
        optimizer.zero_grad()
        LOSS(model(data[0][rows]), data[1][rows]).backward()
        optimizer.step()
        scheduler.step()
    return LOSS(model(TEST[0]), TEST[1]).nan_to_num(math.inf).item()


@pytest.mark.parametrize("kind", [optim.AdamW, optim.SGD])
def test_it_agrees_with_a_sweep(kind):
    advice = advice_for(kind)
    least = min(final_loss(kind, 1e-3 * 2.5**k) for k in range(9))

    def regret(lr):
        return (final_loss(kind, lr) - least) / (math.log(10) - least)

    assert regret(advice.best) < 0.1
    assert regret(advice.ruin / 3) < 0.5 < regret(advice.ruin * 3)
    assert advice.range[0] < advice.best < advice.range[1] < advice.ruin
    assert 150 < advice.spent <= 200


def test_a_run_that_would_overfit_gets_a_rate_that_does_not():
    few, noisy = X[:300], torch.where(torch.arange(300) % 4 == 0, Y[:300].roll(1), Y[:300])
    best = advice_for(data=(few, noisy), steps=600).best
    assert best < advice_for(steps=600).best / 3
    assert final_loss(optim.AdamW, best, (few, noisy), 600) < 0.6 * math.log(10)


@pytest.mark.parametrize(("kind", "offset"), [(optim.SGD, 100), (optim.Adam, 1e5)])
def test_weights_may_have_to_grow_far(kind, offset):
    x, model = torch.randn(1000, 8), nn.Linear(8, 1)
    problem = model, nn.MSELoss(), (x, offset * (1 + x[:, :1] / 3))
    assert effsharp.rehearse(*problem, kind(model.parameters()), 32) > 0.3
    advice = effsharp.find_lr(*problem, kind(model.parameters()), 32, 400, ramp(400))
    assert all(advice.ruin < lr for lr, _, loss in advice.trials if loss == math.inf)
    train(*problem, kind(model.parameters(), advice.best), 400)
    assert problem[1](model(x), problem[2][1]) < 1e-3 * offset**2


def test_a_saturated_network_is_not_taken_for_a_sound_one():
    """It loses less than half of what it gains over its start."""
    model = nn.Sequential(*network(), nn.ReLU(), nn.Linear(10, 64), nn.Sigmoid())
    optimizer = optim.SGD(model.parameters(), momentum=0.9)
    advice = effsharp.find_lr(model, nn.MSELoss(), (X, X), optimizer, 64, 1000, ramp(1000))
    assert advice.to_frame()["lr"].max() < 1000
    optimizer.param_groups[0]["lr"] = advice.best
    train(model, nn.MSELoss(), (X[:200], X[:200]), optimizer, 300)
    assert nn.MSELoss()(model(X), X) < 0.8 * X.var(0).mean()


def test_batch_norm_does_not_mind_how_validation_is_cut():
    model = nn.Sequential(*network(), nn.BatchNorm1d(10))
    given = model, LOSS, (X[8:], Y[8:]), optim.Adam(model.parameters()), 32, 60, ramp(60)
    whole = effsharp.find_lr(*given, [(X[:8], Y[:8])]).to_frame()["loss"].min()
    single = effsharp.find_lr(*given, cut((X[:8], Y[:8]), *[1] * 8)).to_frame()["loss"].min()
    assert max(whole, single) < 1


def test_the_present_rate_is_no_hint():
    assert len({advice_for(lr=lr, budget=60).trials for lr in (0.0, 1e-9, 50.0)}) == 1


@pytest.mark.parametrize("scale", [2.0**-20, 2.0**20])
def test_under_sgd_the_rate_is_inverse_to_the_losss_scale(scale):
    scaled = advice_for(optim.SGD, loss_fn=lambda f, y: scale * LOSS(f, y))
    assert 0.5 < scale * scaled.best / advice_for(optim.SGD).best < 2


@pytest.mark.parametrize(
    "loss_fn",
    [
        lambda f, y: LOSS(f, y) - 5,
        lambda f, y: 1 - f.softmax(1).gather(1, y[:, None]).mean(),
        nn.CrossEntropyLoss(reduction="sum"),
        lambda f, y: -torch.distributions.Categorical(f.exp()).log_prob(y).mean(),
    ],
    ids=["negative", "bounded", "summed", "raises when it overflows"],
)
def test_any_loss(loss_fn):
    assert 0.3 < advice_for(loss_fn=loss_fn).best / advice_for().best < 3


@pytest.mark.parametrize("seed", range(3))
def test_no_rate_learns_random_targets(seed):
    torch.manual_seed(seed)
    labels, offset = Y[torch.randperm(len(Y))], 10 + torch.randn(len(X), 10)
    for data, loss_fn in [((X, labels), LOSS), ((X, offset), nn.MSELoss())]:
        with pytest.warns(RuntimeWarning, match="No rate learns"):
            advice = advice_for(data=data, loss_fn=loss_fn, seed=seed)
        assert all(map(math.isnan, [advice.best, advice.ruin, *advice.range]))
        assert "nan" not in str(advice)
        pyplot.close(advice.plot())


@pytest.mark.filterwarnings("ignore:find_lr has no answer")
@settings(max_examples=12)
@given(budget=st.integers(1, 120), steps=st.integers(1, 5000))
def test_the_budget_holds_and_an_answer_is_whole_or_absent(budget, steps):
    taken = []

    class Counted(optim.Adam):
        def step(self):
            taken.append(super().step())

    advice = advice_for(Counted, steps=steps, budget=budget)
    assert len(taken) <= advice.spent <= budget
    assert len(str(advice).splitlines()) == 3
    assert (advice.reason is None) == (advice.range[0] < advice.best < advice.range[1])
    assert budget >= 40 or "cannot decide" in advice.reason


def test_a_shrunken_schedule_keeps_its_shape_and_a_short_warm_up():
    assert shrunk(ramp(50), 50, 50) == [*map(ramp(50), range(50))]
    assert shrunk(lambda step: 1 - step / 1000, 1000, 4) == [1, 0.75, 0.5, 0.25]
    assert min(shrunk(lambda step: 1 - step % 100 / 100, 10_000, 50)) > 0.8
    assert shrunk(lambda step: min(step / 100, 1), 10**6, 40)[:5] == [0.25, 0.5, 0.75, 1, 1]


def test_the_plot_marks_the_advice_and_a_notebook_shows_it():
    advice = advice_for()
    (axes,) = advice.plot().axes
    marks = {line.get_label().split(":")[0]: line.get_xdata()[0] for line in axes.lines}
    assert (marks["best"], marks["ruin"]) == (advice.best, advice.ruin)
    assert axes.patches[0].get_x() == approx(advice.range[0])
    assert {x for line in axes.lines for x in line.get_xdata()} > {*advice.to_frame()["lr"]}
    pyplot.close("all")
    assert advice._repr_mimebundle_()["image/png"].startswith(b"\x89PNG")
    assert not pyplot.get_fignums()


def test_it_shows_progress(monkeypatch, capsys):
    monkeypatch.setattr("effsharp.curvature.progress.QUIET_SECONDS", 0)
    advice_for(budget=60)
    assert "Finding the rate" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"steps": 0}, ValueError, "steps must be a positive integer"),
        ({"budget": 0.5}, ValueError, "budget must be a positive integer"),
        ({"schedule": [1.0]}, TypeError, "schedule must be a function"),
        ({"schedule": lambda step: -1}, ValueError, "multiple of the peak rate"),
        ({"autocast": True}, ValueError, "autocast must be"),
        ({"train_data": []}, ValueError, "the data is empty"),
        ({"train_data": (X[:1], Y[:1])}, ValueError, "nothing can be held out"),
        ({"batch_size": None}, ValueError, "pass batch_size"),
        ({"train_data": (X / (Y[:, None] > 0), Y), "validation": TEST}, ValueError, "not finite"),
        ({"train_data": (X, Y + 1), "validation": TEST}, IndexError, "out of range"),
        ({"train_data": (X, Y[:-1])}, ValueError, "rows"),
    ],
)
def test_bad_input_is_named(options, error, cause):
    optimizer = optim.Adam((model := network()).parameters())
    given = {"train_data": TRAIN, "optimizer": optimizer, "batch_size": 32, "steps": 50}
    with pytest.raises(error, match=cause):
        effsharp.find_lr(model, LOSS, **given | options)
