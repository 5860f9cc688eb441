import math
from functools import partial
from itertools import count
from types import SimpleNamespace

import matplotlib
import numpy as np
import pandas as pd
import pytest
import torch
from pytest import approx
from support.oracle import Oracle, flat
from support.problems import classifier, cut, quadratic, regressor, train
from torch import nn, optim
from torch.utils.data import DataLoader, TensorDataset

from effsharp import ConvergenceWarning, Monitor, effective_sharpness, sharpness
from effsharp.optim import KFAC, NaturalGradient


def test_a_row_pairs_the_hessian_before_a_step_with_the_p_of_that_step():
    model, loss_fn, data = problem = classifier()
    optimizer = optim.Adam(model.parameters(), lr=0.1)
    scheduler = optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
    received = []
    probe = iter(cut(data, 9, 3))
    monitor = Monitor(model, loss_fn, probe, optimizer, 2, callback=received.append, tol=1e-8)
    for step in range(5):
        oracle = Oracle(*problem)
        train(*problem, optimizer)
        scheduler.step()
        if step % 2:
            continue
        moments = flat(optimizer.state[p]["exp_avg_sq"] for p in model.parameters()).numpy()
        s_eff = oracle.eigenvalues(np.diag(np.sqrt(moments / (1 - 0.999 ** (step + 1))) + 1e-8))[-1]
        lr = 0.1 * 0.5**step
        expected = {
            "step": step,
            "loss": oracle.loss.item(),
            "sharpness": oracle.eigenvalues()[-1],
            "s_eff": s_eff,
            "threshold": 38 / lr,
            "lr": lr,
            "converged": True,
            "samples": 12,
        }
        assert {name: received[-1][name] for name in expected} == approx(expected)
        assert received[-1]["margin"] == approx(1 - lr / received[-1]["max_stable_lr"])
    assert monitor.to_frame().equals(pd.DataFrame(received))
    assert len(received) == 3


def test_an_optimizer_that_takes_the_batch_is_monitored_too():
    model, loss_fn, data = problem = regressor()
    optimizer = NaturalGradient(model, loss_fn, lr=0.5, damping=0.01)
    monitor = Monitor(*problem, optimizer, every=1, raw_sharpness=False, tol=1e-8)
    for _ in range(3):
        oracle = Oracle(*problem)
        optimizer.step(*data)
        expected = oracle.eigenvalues(oracle.damped("empirical_fisher", 0.01))[-1]
        assert (monitor.rows[-1]["s_eff"], monitor.rows[-1]["threshold"]) == approx((expected, 4))
    assert monitor.to_frame()["sharpness"].isna().all()


@pytest.mark.parametrize("name", ["SGD", "AdamW", "KFAC"])
def test_training_is_bit_identical(name):
    def run(monitored):
        torch.manual_seed(0)
        layers = nn.Linear(3, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.3), nn.Linear(8, 3)
        model, loss_fn = nn.Sequential(*layers), nn.CrossEntropyLoss()
        dataset = TensorDataset(torch.randn(24, 3), torch.randint(3, (24,)))
        if name == "KFAC":
            optimizer = KFAC(model, loss_fn, 0.01, 0.1, period=2, momentum=0.9)
        else:
            optimizer = getattr(optim, name)(model.parameters(), lr=0.05)
        probe = DataLoader(dataset, 24, shuffle=True)
        monitor = Monitor(model, loss_fn, probe, optimizer, every=1) if monitored else None
        for batch in DataLoader(dataset, 4, shuffle=True):
            optimizer.step(*batch) if name == "KFAC" else train(model, loss_fn, batch, optimizer)
        assert monitor is None or monitor.to_frame()["converged"].tolist() == [True] * 6
        return [*model.state_dict().values(), torch.get_rng_state()]

    assert all(map(torch.equal, run(False), run(True)))


def test_warm_starts_give_the_same_values():
    model, loss_fn, data = problem = classifier(100, hidden=300)
    optimizer = optim.SGD(model.parameters(), lr=1e-3)
    monitor, cold = Monitor(*problem, optimizer, every=1), []
    for _ in range(8):
        cold.append(sharpness(model, loss_fn, data, tol=1e-3))
        train(*problem, optimizer)
    frame = monitor.to_frame()
    assert frame["s_eff"].tolist() == frame["sharpness"].tolist()
    assert frame["s_eff"].tolist() == approx([c.value for c in cold], rel=1e-3)


def monitored_path(path):
    """The rows while one eigenvalue follows `path` and the largest of the others stays at 1."""
    model, loss_fn, data = quadratic([1.0, 0.0, 0.7, *np.linspace(0, 0.5, 500)])
    optimizer = optim.SGD(model.parameters(), lr=0.1)
    monitor = Monitor(model, loss_fn, data, optimizer, every=1)
    for value in path:
        model.eigenvalues[1] = value
        train(model, loss_fn, data, optimizer)
    return monitor.to_frame()


@pytest.mark.parametrize(
    "path",
    [np.linspace(0.905, 1.105, 21), np.linspace(0.2, 1.5, 11), [0.0] * 4 + [1.3] * 3 + [0.0] * 3],
    ids=["slow", "fast", "sudden"],
)
def test_the_top_eigenvalue_is_followed_through_a_crossing(path):
    assert monitored_path(path)["sharpness"].tolist() == approx(np.maximum(path, 1), rel=1e-3)


@pytest.mark.parametrize("lead", [0.003, 0.05, 0.3])
@pytest.mark.parametrize("name", [None, "a solve"])
def test_a_start_that_has_been_overtaken_gives_the_top_or_is_not_converged(lead, name):
    problem = quadratic([1.0, 1 + lead, 0.8, 0.7, *np.linspace(0, 0.05, 5000)])
    start = torch.eye(1, 5004)[0]
    measure = partial(effective_sharpness, *problem, name and (lambda v: v), tol=1e-3, start=start)
    assert [measure(seed=seed).value for seed in range(8)] == approx([1 + lead] * 8, rel=1e-3)
    with pytest.warns(ConvergenceWarning):
        assert not measure(max_steps=3).converged


def test_a_warm_up_from_zero_has_no_threshold_but_a_largest_rate():
    problem = quadratic([4.0, 1.0])
    optimizer = optim.SGD(problem[0].parameters(), lr=0.1)
    optim.lr_scheduler.LambdaLR(optimizer, lambda step: step)
    monitor = Monitor(*problem, optimizer)
    train(*problem, optimizer)
    (row,) = monitor.rows
    assert (row["threshold"], row["margin"], row["max_stable_lr"]) == approx((math.inf, 1, 0.5))


def test_unfreezing_a_layer_and_closing():
    model = (problem := classifier())[0]
    model[0].requires_grad_(False)
    optimizer = optim.SGD(model.parameters(), lr=0.1)
    with Monitor(*problem, optimizer, every=1) as monitor:
        train(*problem, optimizer)
        model[0].requires_grad_(True)
        expected = Oracle(*problem).eigenvalues()[-1]
        train(*problem, optimizer)
    train(*problem, optimizer)
    assert [row["step"] for row in monitor.rows] == [0, 1]
    assert monitor.rows[1]["sharpness"] == approx(expected, rel=1e-3)


def test_divergence_gives_a_blank_row_and_training_goes_on():
    problem = quadratic([1.0])
    optimizer = optim.SGD(problem[0].parameters(), lr=1e200)
    monitor = Monitor(*problem, optimizer, every=1)
    with pytest.warns(RuntimeWarning, match="diverged"):
        train(*problem, optimizer, 3)
    frame = monitor.to_frame()
    assert frame["s_eff"].isna().tolist() == [False, True, True]
    assert frame["converged"].tolist() == [True, False, False]
    assert frame["state"].tolist() == ["healthy", "ruined", "ruined"]


def test_the_plot_shows_the_rows():
    matplotlib.use("agg")
    problem = classifier()
    optimizer = optim.RMSprop(problem[0].parameters())
    monitor = Monitor(*problem, optimizer, every=1)
    with pytest.raises(ValueError, match="measured nothing"):
        monitor.plot()
    train(*problem, optimizer, 3)
    drawn = [line.get_ydata().tolist() for axes in monitor.plot().axes for line in axes.lines]
    frame = monitor.to_frame()
    names = "loss", "lr", "max_stable_lr", "s_eff", "threshold", "sharpness"
    assert drawn == [frame[name].tolist() for name in names]
    assert monitor.plot().axes[-1].get_legend_handles_labels()[1] == ["layer 0", "layer 2"]


def test_bad_arguments_are_refused_before_training():
    problem = classifier()
    with pytest.raises(TypeError, match="Optimizer or a list of them"):
        Monitor(*problem, "adam")
    with pytest.raises(ValueError, match="every must be a positive integer"):
        Monitor(*problem, optim.SGD(problem[0].parameters()), every=0)
    with pytest.raises(ValueError, match="'spare' with a budget"):
        Monitor(*problem, optim.SGD(problem[0].parameters()), eigenvalues="spare")


def test_a_large_model_gets_the_same_values_from_a_short_basis(monkeypatch):
    monkeypatch.setattr("effsharp.monitoring.linear.account._SMALL_MODEL", 0)
    problem = classifier()
    monitor = Monitor(*problem, optimizer := optim.SGD(problem[0].parameters(), 0.1), tol=1e-6)
    expected = Oracle(*problem).eigenvalues()[-1]
    train(*problem, optimizer)
    assert monitor.rows[0]["s_eff"] == approx(expected, rel=1e-6)


def test_a_long_row_shows_one_line_of_progress(monkeypatch, capsys):
    """On a clock where each of the row's many parts takes under ten seconds."""
    monkeypatch.setattr(
        "effsharp.curvature.progress.time", SimpleNamespace(monotonic=count(step=2).__next__)
    )
    problem = classifier()
    Monitor(*problem, optimizer := optim.SGD(problem[0].parameters(), 0.1), eigenvalues=False)
    train(*problem, optimizer)
    assert "row of step 0" in capsys.readouterr().err
