"""The loop and the SGN probes, against the dense iteration."""

import numpy as np
import pytest
import torch
from support.sgn_oracle import dense_path, moved, outputs_and_jacobian

from effsharp.errors import InputError
from effsharp.experiments.dataset import Dataset
from effsharp.experiments.loop.execution import execute
from effsharp.experiments.loop.sampling import Batches
from effsharp.experiments.loop.training import prepare
from effsharp.experiments.specs.spec import RunSpec
from effsharp.papers.sgn.probes._twin import twin_of

STEPS, BATCH, SETTINGS = 8, 4, {"lr": 2.0, "damping": 0.5, "radius": 0.6}
SPHERE = {"name": "sphere", "features": 3, "samples": 8, "test_samples": 20, "noise": 0.1}


def spec_with(probe=None, **changes):
    settings = {
        "data": SPHERE,
        "model": {"name": "ntk_network", "width": 4},
        "loss": "half_squares",
        "precision": "float64",
        "optimizer": {"name": "sgn", **SETTINGS},
        "batch_size": BATCH,
        "sampling": "independent",
        "steps": STEPS,
        "seed": 0,
        "probes": {"probe": probe} if probe else {},
    }
    return RunSpec.from_dict(settings | changes)


def last_row(probe, table="probe"):
    result = execute(spec_with(probe))
    assert result.records["training"]["loss"] == execute(spec_with()).records["training"]["loss"]
    return {name: column[-1] for name, column in result.records[table].items()}


def oracle(run, train=None, model=None):
    batches = Batches(Dataset(train or run.dataset.train, ""), run.spec)
    drawn = [(x, y.flatten()) for x, y in map(batches.at, range(STEPS))]
    return dense_path(model or run.learner.model, drawn, **SETTINGS)


def losses(run, vector, split="train"):
    x, y = getattr(run.dataset, split)
    return (moved(run.learner.model, vector)(x) - y).square().detach() / 2


@pytest.fixture
def run():
    return prepare(spec_with())


@pytest.mark.parametrize(("tail", "first"), [(1, 0), (0.5, 4)])
def test_risk(run, tail, first):
    path, _ = oracle(run)
    row = last_row({"name": "risk", "tail": tail, "per_decade": 3})
    assert row["train"] == pytest.approx(losses(run, path[-1]).mean().item())
    averaged = losses(run, path[first:-1].mean(0), "test").mean().item()
    assert row["test_averaged"] == pytest.approx(averaged)
    assert row["test_best"] == min(row["test"], row["test_averaged"])


def test_regret(run):
    path, _ = oracle(run)
    row = last_row({"name": "sgn_regret", "iterations": 30})
    risks = [losses(run, vector).mean().item() for vector in (*path[:-1], path[:-1].mean(0))]
    assert row["mean_gap"] + row["best_risk"] == pytest.approx(np.mean(risks[:-1]))
    assert row["averaged_gap"] + row["best_risk"] == pytest.approx(risks[-1])
    assert row["best_risk"] < min(risks)
    assert 0 < row["regret"] <= row["certificate"]


def test_coupled_runs(run):
    x, y = (tensor.clone() for tensor in run.dataset.train)
    x[0], y[0] = (tensor[0] for tensor in run.dataset.test)
    y[0] -= 0.5 * y[0].sign()
    (path, metric), (other_path, other_metric) = oracle(run), oracle(run, (x, y))
    probe = {"name": "sgn_coupled", "shift": 0.5, "lemmas": True}
    row, apart = last_row(probe), path[-1] - other_path[-1]
    assert apart.norm() > 0.01
    assert row["distance"] ** 2 == pytest.approx(
        (apart @ (metric + other_metric) @ apart).item() / 2
    )
    own, other = (losses(run, p[:-1].mean(0), "test") for p in (path, other_path))
    assert row["loss_difference"] == pytest.approx((own - other).abs().max().item())
    difference = torch.linalg.matrix_norm(metric - other_metric, 2).item()
    assert last_row(probe, "probe.lemmas")["metric_difference"] == pytest.approx(difference)


def test_a_neighbouring_run_that_diverges_leaves_blank_rows_and_the_run_alone(monkeypatch):
    def diverging_twin(*arguments):
        twin = twin_of(*arguments)
        twin.learner.optimizer.param_groups[0].update(lr=1e200, radius=None)
        return twin

    monkeypatch.setattr("effsharp.papers.sgn.probes._twin.twin_of", diverging_twin)
    row = last_row({"name": "sgn_coupled", "shift": 0.5})
    assert (row["step"], row["distance"]) == (STEPS, None)


def test_log_determinant(run):
    path, metric = oracle(run)
    x, damping = run.dataset.train[0], SETTINGS["damping"]
    rows = torch.cat([outputs_and_jacobian(moved(run.learner.model, w), x)[1] for w in path[:-1]])
    identity = torch.eye(len(metric)).double()
    expected = (identity + rows.T @ rows * BATCH / len(x) / damping).logdet()
    row = last_row({"name": "sgn_logdet"})
    assert row["log_determinant"] == pytest.approx((metric / damping).logdet().item())
    assert row["expected"] == pytest.approx(expected.item())
    dimension = (identity - damping * metric.inverse()).trace().item()
    assert row["effective_dimension"] == pytest.approx(dimension)


def test_linearised_twin(run):
    x, y = run.dataset.train
    _, features = outputs_and_jacobian(run.learner.model, x)
    linear = torch.nn.Linear(features.shape[1], 1, bias=False).double()
    torch.nn.init.zeros_(linear.weight)
    outputs, jacobian = outputs_and_jacobian(moved(run.learner.model, oracle(run)[0][-1]), x)
    apart = outputs - features @ oracle(run, (features, y), linear)[0][-1]
    row = last_row({"name": "sgn_linearised"})
    assert row["distance"] == pytest.approx(apart.square().mean().sqrt().item())
    assert row["drift"] == pytest.approx(((jacobian - features).norm() / features.norm()).item())


def test_the_spheres_condition_number():
    x, y = prepare(spec_with(data=SPHERE | {"samples": 20_000, "condition": 100})).dataset.train
    assert torch.linalg.cond(x.T @ x).item() == pytest.approx(100, rel=0.05)
    assert max(x.norm(dim=1).max(), y.abs().max()) <= 1


def test_the_diabetes_splits_are_disjoint_and_ridge_solves_its_normal_equations():
    data = {"name": "diabetes", "samples": 266, "target_scale": 200}
    spec = spec_with({"name": "ridge", "penalties": [0.5]}, data=data, steps=1)
    splits = prepare(spec).dataset.splits()
    assert [len(x) for x, _ in splits.values()] == [266, 88, 88]
    assert len(torch.cat([x for x, _ in splits.values()]).unique(dim=0)) == 442
    (x, y), (test_x, test_y) = splits["train"], splits["test"]
    assert x.norm(dim=1).max().item() == pytest.approx(1)
    fit = torch.linalg.solve(x.T @ x + 0.5 * torch.eye(11), x.T @ y)
    risk = (test_x @ fit - test_y).square().mean().item() / 2
    assert execute(spec).records["probe"]["test"] == pytest.approx([risk])


@pytest.mark.parametrize(
    ("probe", "changes", "message"),
    [
        (None, {"loss": "mse"}, "needs `loss: half_squares`"),
        ("sgn_logdet", {"optimizer": {"name": "adagrad", "lr": 1}}, "needs the method sgn"),
        ("sgn_logdet", {"optimizer": {"name": "sgn", "lr": 2, "damping": 1}}, "needs a ball"),
        ("sgn_logdet", {"sampling": "epochs"}, "sampling: independent"),
        ("sgn_comparator", {}, "needs the data ntk_class"),
        ("sgn_kalman", {}, "give no radius"),
    ],
)
def test_parts_that_do_not_fit_are_named(probe, changes, message):
    with pytest.raises(InputError, match=message):
        execute(spec_with(probe and {"name": probe}, **changes))
