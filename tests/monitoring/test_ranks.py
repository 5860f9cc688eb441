"""The monitor in a job of two processes."""

import itertools
import math
from unittest import mock

import pytest
import torch.distributed as dist
from pytest import approx
from support.problems import classifier, train
from support.ranks import on_two_ranks, parallel, same_on_all, shard
from torch import nn, optim

import effsharp
from effsharp import Monitor

KINDS = pytest.mark.parametrize("kind", ["ddp", "fsdp"])


def weights(model):
    return [getattr(p, "full_tensor", p.detach)().tolist() for p in model.parameters()]


def run(kind, monitored=True, reduction="mean", steps=5, **options):
    """Batches of 16, half on each rank. With no `kind`, one process takes the ranks' mean."""
    model, _, (x, y) = classifier(200, hidden=6)
    model = parallel(model, kind) if kind else model
    loss_fn, monitor = nn.CrossEntropyLoss(reduction=reduction), None
    optimizer = optim.AdamW(model.parameters(), 0.01)
    if monitored:
        probe, group = (x[:90], y[:90]), dist.group.WORLD if kind else None
        probe = shard(probe, options.pop("first", 60)) if kind else probe
        options.setdefault("batch_size", 16)
        monitor = Monitor(model, loss_fn, probe, optimizer, 2, clip=0.05, group=group, **options)
    for start in range(100, 100 + 16 * steps, 16):
        batch = x[start : start + 16], y[start : start + 16]
        inputs, labels = shard(batch, 8) if kind else batch
        optimizer.zero_grad()
        loss_fn(model(inputs), labels).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.05)
        optimizer.step()
    return monitor, weights(model)


@KINDS
@pytest.mark.parametrize("first", [60, 0])
@on_two_ranks
def test_rows_are_those_of_one_process(kind, first):
    (found, trained), expected = run(kind, first=first, steps=3), run(None, steps=3)[0]
    assert trained == run(kind, monitored=False, steps=3)[1]
    assert same_on_all(found.state_dict())
    assert [row["step"] for row in found.rows] == [0, 2]
    for row, alone in zip(found.rows, expected.rows, strict=True):
        for name in [
            "loss",
            "sharpness",
            "s_eff",
            "samples",
            "step_ratio",
            "max_stable_lr",
            "blind_loss",
        ]:
            assert row[name] == approx(alone[name], rel=1e-3), name
        assert (row["state"], row["suspect"]) == (alone["state"], alone["suspect"])
        # Sharded vectors draw other signs.
        for name in ("noise", "clip_factor"):
            assert row[name] == approx(alone[name], rel=0.5 if kind == "fsdp" else 1e-3), name
    assert found.layers().layer.tolist() == expected.layers().layer.tolist()
    assert found.layers().share.tolist() == approx(expected.layers().share.tolist(), abs=0.02)


@on_two_ranks
def test_a_summed_loss_is_averaged_over_the_ranks():
    model, _, (x, y) = classifier(16)
    model, loss_fn = parallel(model, "ddp"), nn.CrossEntropyLoss(reduction="sum")
    optimizer, own = optim.SGD(model.parameters(), 0.01), shard((x, y), 8)
    expected = effsharp.sharpness(model, loss_fn, (x, y)).value / 2
    monitor = Monitor(model, loss_fn, own, optimizer, batch_size=16, group=dist.group.WORLD)
    train(model, loss_fn, own, optimizer)
    assert monitor.rows[0]["s_eff"] == approx(expected, rel=1e-3)


@KINDS
@on_two_ranks
def test_a_checkpoint_has_the_row_of_one_process(kind):
    def row(kind):
        model, loss_fn, data = classifier(90)
        model, data = (parallel(model, kind), shard(data, 60)) if kind else (model, data)
        optimizer, group = optim.SGD(model.parameters(), 0.1, 0.9), kind and dist.group.WORLD
        before = weights(model)
        found = effsharp.stability(
            model, loss_fn, data, optimizer, 8, eigenvalues=False, group=group
        )
        assert weights(model) == before
        return found["max_stable_lr"]

    assert row(kind) == approx(row(None), rel=1e-6)


@on_two_ranks
def test_the_ranks_agree_on_when_the_budget_allows_a_row():
    clock = itertools.repeat(0) if dist.get_rank() else itertools.count()
    with mock.patch("effsharp.monitoring.pace.perf_counter", clock.__next__):
        assert [row["step"] for row in run("ddp", budget=1)[0].rows] == [0, 4]


@pytest.mark.parametrize("is_alone", [True, False])
@on_two_ranks
def test_batch_norm_under_ddp(is_alone):
    plain, loss_fn, data = classifier(48)
    model = parallel(nn.Sequential(plain, nn.BatchNorm1d(3).double()), "ddp")
    optimizer, probe = optim.SGD(model.parameters(), 0.01), shard(data, 30)
    if is_monitored := not is_alone or dist.get_rank() == 0:
        group = None if is_alone else dist.group.WORLD
        monitor = Monitor(model, loss_fn, probe, optimizer, 2, batch_size=12, group=group)
    train(model, loss_fn, tuple(t[:6] for t in probe), optimizer, 3)
    if is_monitored:
        assert monitor.rows[1]["margin"] > 0
        assert 0 < monitor.rows[1]["noise"] < math.inf


@KINDS
@on_two_ranks
def test_a_nan_on_one_rank_gives_all_a_row_of_nan(kind):
    model, loss_fn, (x, y) = classifier(16)
    model, probe = parallel(model, kind), (x * (math.nan if dist.get_rank() else 1), y)
    optimizer = optim.SGD(model.parameters(), 0.01)
    monitor = Monitor(model, loss_fn, probe, optimizer, 1, group=dist.group.WORLD)
    with pytest.warns(RuntimeWarning, match="contain NaN"):
        train(model, loss_fn, (x, y), optimizer, 2)
    assert [math.isnan(row["sharpness"]) for row in monitor.rows] == [True, True]


@on_two_ranks
def test_an_optimizer_that_cannot_be_sharded_is_still_watched():
    model, loss_fn, data = classifier(16)
    expected, model = effsharp.sharpness(model, loss_fn, data).value, parallel(model, "fsdp")
    problem = model, loss_fn, shard(data, 5), optim.Adafactor(model.parameters())
    with pytest.warns(UserWarning, match="cannot step"):
        row = effsharp.stability(*problem, batch_size=4, group=dist.group.WORLD)
    assert row["sharpness"] == approx(expected, rel=1e-3)
    assert math.isnan(row["s_eff"])
    for call in (Monitor, lambda *given: effsharp.rehearse(*given, batch_size=4)):
        with pytest.raises(ValueError, match="FSDP2"):
            call(*problem)
