import copy
import io
import math
import random

import pytest
import torch
from support.gauss_newton_oracle import network
from support.oracle import Oracle
from support.sgn_oracle import weights
from torch import nn

import effsharp
from effsharp.curvature import memory
from effsharp.optim import GaussNewton
from effsharp.optim.gauss_newton.optimizer import FORMS


def problem(steps=8):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(3, 6), nn.Dropout(0.2), nn.Tanh(), nn.Linear(6, 2))
    return model, [(torch.randn(5, 3), torch.randn(5, 2)) for _ in range(steps)]


def through_a_file(state):
    torch.save(state, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("stop", [0, 2, 5])
def test_a_state_resumes_exactly(form, stop):
    model, batches = problem()
    optimizer = GaussNewton(model, form=form, rank=3)
    for batch in batches[:stop]:
        optimizer.step(*batch)
    resumed = GaussNewton(twin := copy.deepcopy(model))
    resumed.load_state_dict(through_a_file(optimizer.state_dict()))
    other, copied = copy.deepcopy((model, optimizer))
    for each in (optimizer, resumed, copied):
        torch.manual_seed(1)
        for batch in batches[stop:]:
            each.step(*batch)
    assert torch.equal(weights(twin), weights(model))
    assert torch.equal(weights(other), weights(model))


@pytest.mark.parametrize("form", FORMS)
def test_a_failed_step_leaves_no_trace(form):
    ends = []
    for has_faults in (False, True):
        model, batches = problem()
        model.insert(1, nn.BatchNorm1d(6))
        optimizer = GaussNewton(model, form=form, rank=3)
        for x, y in batches:
            for batch, error, message in has_faults * [
                ((x * math.nan, y), effsharp.NonFiniteError, "inputs .* not finite"),
                ((x, y + math.inf), effsharp.NonFiniteError, "targets .* not finite"),
                ((x, y * 1e30), effsharp.NonFiniteError, "the loss is inf"),
                ((x[:0], y[:0]), ValueError, "empty"),
                ((x,), TypeError, "needs the target"),
            ]:
                with pytest.raises(error, match=message):
                    optimizer.step(*batch)
            if has_faults:
                with interrupting_a_trial(model), pytest.raises(KeyboardInterrupt):
                    optimizer.step(x, y)
            optimizer.step(x, y)
        ends.append([tensor.tolist() for tensor in model.state_dict().values()])
    assert ends[0] == ends[1]


def interrupting_a_trial(model):
    start = weights(model)

    def interrupt(*_):
        if not torch.equal(weights(model), start):
            raise KeyboardInterrupt

    return model.register_forward_hook(interrupt)


def test_a_trial_outside_the_loss_s_domain_is_shortened():
    model, x = network(1, 1), torch.ones(4, 1, dtype=torch.float64)
    nn.init.constant_(model[0].weight, 50), nn.init.zeros_(model[0].bias)
    optimizer = GaussNewton(model, lambda f, y: (f * f.log() - y * f).mean())
    for _ in range(40):
        optimizer.step(x, x)
    assert model(x[0]).item() == pytest.approx(1)


@pytest.mark.filterwarnings("ignore:Using a target size")
def test_what_does_not_fit_is_named():
    model, ((x, y), *_) = problem()
    optimizer = GaussNewton(model)
    for error, message, call in [
        (TypeError, "the model itself", lambda: GaussNewton(model.parameters())),
        (ValueError, "form must be", lambda: GaussNewton(model, form="sketch")),
        (ValueError, "rank must be", lambda: GaussNewton(model, rank=0)),
        (TypeError, "True or False", lambda: GaussNewton(model, exact="no")),
        (
            ValueError,
            "is ignored",
            lambda: GaussNewton(model, nn.CrossEntropyLoss()).step(x, torch.full([len(x)], -100)),
        ),
        (TypeError, "replaces loss_fn", lambda: GaussNewton(model, nn.MSELoss(), residuals=max)),
        (
            TypeError,
            "must return a tensor",
            lambda: GaussNewton(model, residuals=lambda *_: 1).step(x),
        ),
        (ValueError, "before its first step", optimizer.preconditioner),
        (TypeError, "as a tensor", lambda: optimizer.step(x, y.numpy())),
        (TypeError, "no reduction", lambda: GaussNewton(model, residuals=max, reduction="sum")),
        (ValueError, "Use a mean", lambda: GaussNewton(model, lambda f, y: f.norm()).step(x, y)),
        (ValueError, "broadcasting", lambda: optimizer.step(x, y[:, :1])),
        (ValueError, "convex", lambda: GaussNewton(model, lambda f, y: f.cos().mean()).step(x, y)),
        (
            ValueError,
            "not saved by",
            lambda: optimizer.load_state_dict(effsharp.optim.SGN(model).state_dict()),
        ),
        (
            ValueError,
            "of 38 weights",
            lambda: GaussNewton(nn.Linear(1, 1)).load_state_dict(optimizer.state_dict()),
        ),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_a_buffer_that_is_reassigned_counts_one_pass():
    model, ((x, y), *_) = problem()
    model.register_buffer("passes", torch.zeros(()))
    model.register_forward_pre_hook(lambda own, _: setattr(own, "passes", own.passes + 1))
    (optimizer := GaussNewton(model)).step(x, y)
    with pytest.raises(effsharp.NonFiniteError):
        optimizer.step(x, y * 1e30)
    assert model.passes == 1


def test_under_autocast_each_trial_sees_its_own_weights():
    ends = []
    for has_cache in (False, True):
        model, batches = problem()
        optimizer = GaussNewton(model)
        with torch.autocast("cpu", cache_enabled=has_cache):
            for batch in batches:
                optimizer.step(*batch)
        ends.append(weights(model))
    assert torch.equal(*ends)


def test_batches_without_a_loss_keep_the_damping_and_the_memory():
    model, x = nn.Linear(1, 1, bias=False), torch.tensor([[-2.0], [2.0]])
    nn.init.constant_(model.weight, 0.1)
    optimizer = GaussNewton(model, lambda f, y: (1 - f * y).relu().square().mean())
    optimizer.step(x, x.sign())
    damping = optimizer.damping
    assert all(optimizer.step(size * x, x.sign()) == 0 for size in range(10, 20))
    assert optimizer.damping == damping
    assert optimizer.state_dict()["latest"]["metric"]["matrix"].any()


def test_a_loss_without_curvature_gets_a_warning():
    model, (batch, *_) = problem()
    with pytest.warns(UserWarning, match="no curvature"):
        GaussNewton(model, lambda f, y: (f - y).abs().mean()).step(*batch)


def test_noise_that_cannot_be_repeated_is_refused():
    model, ((x, y), *_) = problem()
    draws = random.Random(0)
    optimizer = GaussNewton(model, residuals=lambda m, x, y: m(x) - y * draws.random())
    with pytest.raises(ValueError, match="two passes over one batch"):
        optimizer.step(x, y)


@pytest.mark.parametrize(("form", "count"), [("dense", 2), ("low_rank", 20_000)])
def test_a_problem_too_large_is_refused_before_it_allocates(form, count, monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda _: 10**9)
    model = network(1, 100_000) if form == "dense" else network(1, 1)
    x = torch.ones(count, 1, dtype=torch.float64)
    with pytest.raises(MemoryError, match="would take"):
        GaussNewton(model, form=form, exact=True).step(x, model(x).detach() + 1)


@pytest.mark.parametrize("form", FORMS)
def test_the_monitor_measures_with_its_metric(form):
    ends = []
    for is_monitored in (False, True):
        torch.manual_seed(0)
        model, batch = network(3, 2), (torch.randn(9, 3).double(), torch.randn(9, 2).double())
        optimizer = GaussNewton(model, form=form)
        if is_monitored:
            monitor = effsharp.Monitor(
                model,
                nn.MSELoss(),
                batch,
                optimizer,
                every=1,
                tol=1e-8,
                batch_size=9,
                dataset_size=9,
            )
        for _ in range(3):
            optimizer.step(*batch)
        ends.append(weights(model))
    assert torch.equal(*ends)
    matrix, row = torch.tensor(Oracle(model, nn.MSELoss(), batch).hessian), monitor.rows[-1]
    top = torch.linalg.eigvalsh(matrix / (matrix.diag().outer(matrix.diag())).sqrt())[-1].item()
    assert row["s_eff"] == pytest.approx(top / (top + optimizer.damping))  # as H = G = M
    assert (row["batch_size"], row["noise"]) == (9, 0)


def test_the_branch_test_gives_it_batches():
    model, ((x, y), *_) = problem()
    optimizer = GaussNewton(model.eval())
    assert effsharp.rehearse(model, nn.MSELoss(), (x, y), optimizer, 5, steps=2) == math.inf
