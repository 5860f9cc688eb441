"""Whether a loss is a mean or a sum is measured, and so is the number of examples."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from support.problems import classifier, cut, regressor, train
from torch import nn
from torch.nn import functional

import effsharp

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
WEIGHT = torch.tensor([0.2, 1.0, 3.0]).double()


def each(f, y):
    return functional.cross_entropy(f, y, reduction="none")


JOINABLE = {
    "sum": lambda f, y: each(f, y).sum(),
    "sum over a constant": lambda f, y: each(f, y).sum() / 7,
    "mean times the size": lambda f, y: functional.cross_entropy(f, y) * len(y),
    "mean": lambda f, y: each(f, y).mean(),
    "mean by hand": lambda f, y: (each(f, y) / len(y)).sum(),
    "weighted": lambda f, y: functional.cross_entropy(f, y, WEIGHT),
    "weighted by hand": lambda f, y: each(f, y) @ (WEIGHT[y] / WEIGHT[y].sum()),
    "masked": lambda f, y: (each(f, y) * (y > 0)).sum() / (y > 0).sum(),
    "ignored": lambda f, y: functional.cross_entropy(f, y, ignore_index=0),
}
NEITHER = {
    "norm": lambda f, y: each(f, y).norm(),
    "root of a mean": lambda f, y: each(f, y).mean().sqrt(),
    "sum and mean": lambda f, y: each(f, y).sum() + f.square().mean(),
    "dice": lambda f, y: (f.sigmoid()[:, 0] * y).sum() / (f.sigmoid()[:, 0].sum() + y.sum()),
}


class Inside(nn.Module):
    def __init__(self, model, loss_fn):
        super().__init__()
        self.model, self.loss_fn = model, loss_fn

    def forward(self, x, labels):
        return self.loss_fn(self.model(x), labels)


def inside(model, loss_fn, batches):
    return Inside(model, loss_fn), lambda loss, _: loss, [{"x": x, "labels": y} for x, y in batches]


@given(
    name=st.sampled_from(list(JOINABLE)),
    sizes=st.lists(st.integers(1, 20), min_size=1, max_size=3),
    seed=st.integers(0, 99),
)
def test_any_cut_gives_the_value_of_one_batch(name, sizes, seed):
    model, _, (x, y) = classifier(sum(sizes) + 3, seed)
    y[:3] = torch.arange(3)
    expected = effsharp.sharpness(model, JOINABLE[name], (x, y), tol=1e-8).value
    found = effsharp.sharpness(model, JOINABLE[name], cut((x, y), 3, *sizes), tol=1e-8)
    assert found.value == approx(expected, rel=1e-6)


@pytest.mark.parametrize("name", JOINABLE)
def test_a_loss_inside_the_model_is_right_or_refused(name):
    model, _, data = classifier(30)
    problem = inside(model, JOINABLE[name], cut(data, 16, 3, 11))
    if name in ("weighted by hand", "masked"):
        with pytest.raises(ValueError, match=r"neither.*Pass reduction="):
            effsharp.sharpness(*problem)
    else:
        expected = effsharp.sharpness(model, JOINABLE[name], data).value
        assert effsharp.sharpness(*problem).value == approx(expected, rel=1e-4)


@pytest.mark.parametrize("is_inside", [False, True])
@pytest.mark.parametrize("name", NEITHER)
def test_a_loss_that_is_neither_is_refused_where_that_matters(name, is_inside):
    model, _, data = classifier(30)
    problem = (model, NEITHER[name], cut(data, 20, 10))
    model, loss_fn, batches = inside(*problem) if is_inside else problem
    assert effsharp.sharpness(model, loss_fn, batches[:1]).converged
    assert effsharp.sharpness(model, loss_fn, batches, reduction="mean").converged
    with pytest.raises(ValueError, match=r"several batches, but the loss is neither"):
        effsharp.sharpness(model, loss_fn, batches)


@pytest.mark.parametrize("is_inside", [False, True])
@pytest.mark.parametrize("name", ["sum", "mean"])
def test_dropout_does_not_hide_the_reduction(name, is_inside):
    model, _, data = classifier(60)
    problem = nn.Sequential(nn.Dropout(0.3), model), JOINABLE[name], cut(data, 40, 20)
    problem = inside(*problem) if is_inside else problem
    assert effsharp.sharpness(*problem) == effsharp.sharpness(*problem, reduction=name)


def test_a_sum_has_the_built_in_sums_fisher_even_at_a_perfect_fit():
    model, _, (x, y) = regressor()
    for target in (y, model(x).detach()):
        found, expected = (
            effsharp.effective_sharpness(model, loss_fn, data).value
            for loss_fn, data in [
                (lambda f, y: (f - y).square().sum(), (x, target)),
                (nn.MSELoss(reduction="sum"), cut((x, target), 8, 4)),
            ]
        )
        assert found == approx(expected, rel=2e-4)
    with pytest.raises(ValueError, match="empirical Fisher is scaled as the loss is"):
        effsharp.effective_sharpness(model, lambda f, y: (f - y).norm(), (x, y))


def test_a_contrastive_loss_is_the_mean_over_its_batches():
    def loss_fn(f, _):
        return functional.cross_entropy(f @ f.flip(1).T, torch.arange(len(f)))

    model, _, data = classifier(20)
    problem = model, loss_fn, cut(data, 12, 8)
    assert effsharp.sharpness(*problem) == effsharp.sharpness(*problem, reduction="mean")


def test_the_optimizers_and_the_monitor_know_a_sum():
    summed, results = nn.CrossEntropyLoss(reduction="sum"), []
    for loss_fn in (summed, JOINABLE["sum"]):
        model, _, data = classifier(16)
        for make in (
            effsharp.optim.GaussNewton,
            lambda *a: effsharp.optim.NaturalGradient(*a, 0.1, 1),
        ):
            optimizer = make(model, loss_fn)
            losses = [optimizer.step(*batch).item() for batch in cut(data, 10, 6)]
        optimizer = torch.optim.SGD(model.parameters(), 0.01)
        monitor = effsharp.Monitor(model, loss_fn, cut(data, 10, 6), optimizer, batch_size=4)
        train(model, loss_fn, data, optimizer)
        results.append([*losses, *(monitor.rows[0][name] for name in ("loss", "s_eff", "noise"))])
    assert results[1] == approx(results[0], rel=1e-6)
    with pytest.raises(ValueError, match="this loss is a mean"):
        effsharp.optim.SGN(model, loss_fn=JOINABLE["mean"]).step(*data)


class OnLists(nn.Module):
    def __init__(self, join):
        super().__init__()
        self.layer, self.join = nn.Linear(2, 1), join

    def forward(self, examples):
        return self.join([self.layer(x).square() for x in examples])


def total(output, _):
    return sum(f.sum() for f in output) if isinstance(output, list) else output.sum()


@pytest.mark.parametrize(
    ("lengths", "join", "target", "samples"),
    [
        ([3] * 5, list, lambda xs: [x[:, :1] for x in xs], None),
        ([3, 4, 2, 3, 3], list, lambda xs: [x[:, :1] for x in xs], 5),
        ([3] * 5, torch.cat, torch.cat, None),
        ([3, 4, 2, 3, 3], torch.cat, torch.cat, 5),
        ([3] * 5, torch.stack, lambda xs: torch.zeros(5), 5),
        ([3] * 5, lambda fs: torch.cat(fs).sum(), lambda xs: None, None),
        ([3] * 5, lambda fs: torch.cat(fs).sum(), lambda xs: [0] * 5, 5),
        ([3] * 5, sum, lambda xs: xs[0][:, 0], 3),
    ],
)
def test_a_list_is_counted_rightly_or_not_at_all(lengths, join, target, samples):
    examples = [torch.randn(length, 2) for length in lengths]
    problem = OnLists(join), total, [(examples, target(examples))]
    assert effsharp.sharpness(*problem).samples == samples
    row = effsharp.stability(*problem, torch.optim.SGD(problem[0].parameters(), 1e-3))
    assert row["samples"] == approx(samples or torch.nan, nan_ok=True)


class _WithItsLoss(nn.Module):
    def __init__(self, model, loss):
        super().__init__()
        self.model, self.loss = model, loss

    def forward(self, x, y):
        return self.loss(self.model(x), y)


def _masked(output, target):
    mask = target[..., 0] != 0
    return ((output - target).square().sum(-1) * mask).sum() / mask.sum()


def _balanced(output, target):
    labels = (target[..., 0] > 0).long().flatten()
    weight = 1 / labels.bincount(minlength=2).clamp(min=1).to(output)
    return nn.functional.cross_entropy(output.flatten(0, 1), labels, weight)


@pytest.mark.parametrize("is_inside", [False, True])
@pytest.mark.parametrize("width", [2, 5])
@pytest.mark.parametrize(
    "loss",
    [
        _masked,
        _balanced,
        lambda output, target: nn.functional.mse_loss(output, target) / target.square().mean(),
    ],
)
def test_a_scale_that_differs_between_batches_is_weighed_rightly_or_refused(loss, width, is_inside):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.Linear(3, 2)).double()
    x, y = torch.randn(2, 16, 5, 2, dtype=torch.float64)
    x[8:] *= 4
    y[8:, 2:] = 0
    whole = effsharp.sharpness(model, loss, (x, y)).value
    batches = [(x[:8], y[:8]), (x[8:, :width], y[8:, :width])]
    if is_inside:
        model, loss = _WithItsLoss(model, loss), lambda value, _: value
        batches = [{"x": x, "y": y} for x, y in batches]
    try:
        found = effsharp.sharpness(model, loss, batches).value
    except ValueError as error:
        found = str(error)
    assert found == pytest.approx(whole, rel=1e-4) or "several batches, but" in str(found)
