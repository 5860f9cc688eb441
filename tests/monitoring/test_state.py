"""The state of real runs on the digits, and of made-up histories."""

import math
import warnings

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from support.digits import LOSS, X, Y, network, watched
from support.problems import train
from torch import nn, optim

import effsharp
from effsharp.monitoring.assessment import BLANK_ROW
from effsharp.monitoring.signs.history import History

pytestmark = pytest.mark.filterwarnings("ignore:The run is ruined")
LOSSES = {
    "cross-entropy": LOSS,
    "negative": lambda f, y: LOSS(f, y) - 5,
    "bounded": lambda f, y: 1 - f.softmax(1)[range(len(y)), y].mean(),
    "summed": nn.CrossEntropyLoss(reduction="sum"),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_a_run_that_learns_is_healthy_and_a_dead_one_is_ruined(loss):
    good, dead = (watched(optim.AdamW, lr, loss_fn=LOSSES[loss]).to_frame() for lr in (3e-3, 1))
    assert set(good.state) == {"healthy"}
    assert (good.margin > 0).all()
    assert dead.state.iloc[-1] == "ruined"
    assert not (dead.margin[1:] > 0).any()


@pytest.mark.parametrize("lr", [1e-6, 1e-4])
def test_a_run_that_is_too_slow_to_gain_is_healthy(lr):
    assert set(watched(optim.SGD, lr).to_frame().state) == {"healthy"}


def test_a_fine_tune_that_gains_little_is_healthy():
    watched(optim.AdamW, 1e-2, model := network())
    frame = watched(optim.AdamW, 1e-3, model).to_frame()
    assert frame.loss[0] - frame.loss.min() < 0.1 * frame.blind_loss.min()
    assert set(frame.state) == {"healthy"}


def test_one_warning_says_what_happened_since_when_and_what_to_try():
    with warnings.catch_warnings(record=True, action="always") as caught:
        watched(optim.AdamW, 1.0, eigenvalues=True)
    (message,) = (str(each.message) for each in caught)
    assert "no longer depends on its input" in message
    assert "at step 20." in message
    tried = float(message.rpartition(" ")[2].rstrip("."))
    assert watched(optim.AdamW, tried).rows[-1]["loss"] < 0.5


def test_dropout_does_not_hide_a_dead_network():
    model = nn.Sequential(*network()[:-1], nn.Dropout(), nn.Linear(32, 10))

    def kill(step):
        if step == 1:
            model[0].bias.data -= 100

    assert watched(optim.SGD, 1e-3, model, before_step=kill).rows[1]["state"] == "ruined"


def test_a_saturated_output_is_ruined_although_its_features_respond():
    def saturate(step):
        if step == 1:
            model[-1].bias.data[0] += 30

    model, loss_fn = network(), LOSSES["bounded"]
    row = watched(optim.SGD, 1e-3, model, loss_fn, before_step=saturate).rows[1]
    assert row["loss"] == approx(0.9, abs=0.01)  # as it began
    assert row["state"] == "ruined"


class Functional(nn.Sequential):
    def forward(self, x):
        for layer in self:
            x = (
                nn.functional.linear(x, layer.weight, layer.bias)
                if hasattr(layer, "bias")
                else layer(x)
            )
        return x


def test_a_model_that_calls_no_layer_is_seen_to_die():
    good, dead = (watched(optim.AdamW, lr, Functional(*network())).to_frame() for lr in (3e-3, 1))
    assert (good.margin > 0).all()
    assert dead.state.iloc[-1] == "ruined"
    assert not (dead.margin[1:] > 0).any()


class AgainstReference(nn.Module):
    def __init__(self):
        super().__init__()
        self.policy, self.reference = network(), network().requires_grad_(False)

    def forward(self, x):
        return self.policy(x) - self.reference(x)


def test_a_frozen_reference_and_a_warm_up_from_zero_are_no_death():
    def warming(weights, lr):
        optimizer = optim.AdamW(weights, lr)
        schedules.append(optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(step / 10, 1)))
        return optimizer

    schedules, model = [], AgainstReference()
    row = effsharp.stability(
        model, LOSS, (X[:64], Y[:64]), optim.SGD(model.parameters()), eigenvalues=False
    )
    frame = watched(
        warming, 3e-3, model, before_step=lambda t: t and schedules[0].step()
    ).to_frame()
    assert frame.step[0] == 1
    assert frame.max_stable_lr.max() < 0.1
    assert {row["state"], *frame.state} == {"healthy"}


def test_weights_that_start_small_may_grow_on_noisy_labels():
    model, labels = network(), torch.where(torch.rand(len(Y)) < 0.6, Y.roll(1), Y)
    for p in model.parameters():
        nn.init.normal_(p, std=0.01)
    optimizer = optim.Adam(model.parameters(), 0.01)
    monitor = effsharp.Monitor(
        model, LOSS, (X[:256], labels[:256]), optimizer, 50, eigenvalues=False
    )
    for rows in torch.randint(len(X), (301, 32)):
        train(model, LOSS, (X[rows], labels[rows]), optimizer)
    assert monitor.rows[-1]["weight_size"] > 10 * monitor.rows[0]["weight_size"]
    assert set(monitor.to_frame().state) == {"healthy"}


def test_a_spike_passes():
    model = network()

    def shift(step):
        model[-1].bias.data[0] += {55: 30, 65: -30}.get(step, 0)

    states = watched(optim.SGD, 0.05, model, before_step=shift, momentum=0.9).to_frame().state
    assert states.tolist() == ["healthy"] * 3 + ["spiking"] + ["healthy"] * 2


@pytest.mark.parametrize(("lr", "state"), [(3e-3, "healthy"), (1.0, "ruined")])
def test_a_checkpoint_shows_a_dead_network_and_is_left_as_it_was(lr, state):
    optimizer = optim.AdamW((model := network()).parameters(), lr)
    watched(lambda *_: optimizer, lr, model)

    def held():
        tensors = [t for p in model.parameters() for t in (p, p.grad, *optimizer.state[p].values())]
        return [t.tolist() for t in [*tensors, torch.get_rng_state()]]

    before = held()
    row = effsharp.stability(model, LOSS, (X[:256], Y[:256]), optimizer, eigenvalues=False)
    assert (row["state"], row["margin"] > 0) == (state, state == "healthy")
    assert held() == before


def test_the_blind_loss_is_that_of_the_mean_output():
    model = network()
    watched(optim.AdamW, 1e-2, model)
    expected = LOSS(model(X[:64]).mean(0).expand(64, 10), Y[:64]).item()
    monitor = effsharp.Monitor(
        model,
        LOSS,
        (X[:64], Y[:64]),
        optimizer := optim.SGD(model.parameters(), 1e-20),
        1,
        eigenvalues=False,
    )
    for _ in range(2):
        optimizer.step()
    assert [row["blind_loss"] for row in monitor.rows] == approx([math.log(10), expected], rel=1e-5)


def judged(losses, history=None, first=0):
    history, rows = history or History(), []
    for step, loss in enumerate(losses, first):
        row = BLANK_ROW | {"step": 10 * step, "loss": loss, "lr": 1.0, "weight_size": 1.0}
        history.note(row)
        row["state"] = history.judge(row, history.harm(row) is not None)
        history.remember(row)
        rows.append(row)
    return rows


def states(*arguments):
    return "".join(row["state"][0] for row in judged(*arguments))


def test_half_of_the_gain_decides_and_ruin_takes_time():
    assert states([4, 2, 3.1, 2]) == "hhhh"
    assert states([4, 2, 3.3, 2]) == "hhsh"
    assert states([4, 2, 3.3, 3.3, 3.1, 2]) == "hhsrrh"
    assert states([4, *[2] * 29, *[5] * 5]) == "h" * 30 + "ssssr"


SERIES = st.lists(st.floats(-10, 10, width=16), min_size=2, max_size=12)


@given(SERIES, st.data())
def test_a_resume_changes_no_state(losses, data):
    cut = data.draw(st.integers(1, len(losses) - 1))
    assert states(losses[cut:], History(judged(losses[:cut])), cut) == states(losses)[cut:]


@given(SERIES, st.integers(-20, 20))
def test_the_unit_of_the_loss_changes_no_state(losses, power):
    assert states([loss * 2.0**power for loss in losses]) == states(losses)


@given(SERIES)
def test_a_loss_that_never_rises_is_healthy(losses):
    assert set(states(sorted(losses, reverse=True))) == {"h"}
