import copy
from functools import partial

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.gauss_newton_oracle import averaged_batches, dense_run, linearised, network
from support.sgn_oracle import weights
from torch import nn
from torch.nn import functional

from effsharp.optim import GaussNewton
from effsharp.optim.gauss_newton import factor
from effsharp.optim.gauss_newton.optimizer import FORMS


def reals(count):
    return torch.randn(count, 3, dtype=torch.float64)


def labels(count):
    return torch.randint(3, (count,))


def log_cosh(output, target):
    return (output - target).cosh().log().mean()


def correlated(output, target):
    return (output - target).cumsum(1).square().mean()


CLASS_WEIGHTS = torch.tensor([1.0, 2.0, 0.5], dtype=torch.float64)
LOSSES = {
    "mse": (nn.MSELoss(), reals, {}),
    "summed": (nn.MSELoss(reduction="sum"), reals, {"is_sum": True}),
    "own squares": (lambda f, y: (f - y).square().sum(1).mean(), reals, {}),
    "correlated": (correlated, reals, {"is_quadratic": False}),
    "log cosh": (log_cosh, reals, {"is_quadratic": False}),
    "cross-entropy": (nn.CrossEntropyLoss(CLASS_WEIGHTS), labels, {"is_quadratic": False}),
    "binary": (nn.BCEWithLogitsLoss(), lambda n: reals(n).sigmoid(), {"is_quadratic": False}),
}


def assert_follows_the_rule(model, loss_fn, batches, optimizer_of=None, rule=(), **options):
    """λ₀ depends on the form, and is taken as given."""
    start = copy.deepcopy(model)
    optimizer = optimizer_of(model) if optimizer_of else GaussNewton(model, loss_fn, **options)
    optimizer.step(*batches[0])
    has_risen = optimizer.state_dict()["latest"]["relaxation"] == 3
    first = optimizer.damping / (4 if has_risen else 1)
    for batch in batches[1:]:
        optimizer.step(*batch)
    expected, metric = dense_run(start, loss_fn, batches, first, **dict(rule))
    assert (weights(model) - expected).norm() < 1e-8 * (weights(start) - expected).norm()
    vector = torch.linspace(-1, 1, len(expected), dtype=torch.float64)
    assert (metric @ optimizer.preconditioner().solve(vector) - vector).norm() < 1e-7
    return optimizer


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", LOSSES)
def test_steps_agree_with_dense_matrices(name, form):
    torch.manual_seed(0)
    loss_fn, targets, rule = LOSSES[name]
    batches = [(reals(count), targets(count)) for count in (4, 4, 4, 2, 4, 20, 20, 4)]
    batches += batches[-1:] * 2 + batches[:1]
    assert_follows_the_rule(network(3, 4, 3), loss_fn, batches, rule=rule, form=form)


@settings(max_examples=15)
@given(st.integers(0, 99), st.integers(1, 12), st.integers(1, 5), st.floats(0.1, 1.5))
def test_steps_agree_for_any_shape_and_rate(seed, count, width, lr):
    torch.manual_seed(seed)
    batches = [(reals(count), reals(count)) for _ in range(5)]
    assert_follows_the_rule(network(3, width, 3), nn.MSELoss(), batches, rule={"lr": lr}, lr=lr)


def test_steps_shorten_once_the_memory_is_full():
    torch.manual_seed(0)
    batches = [(reals(30), reals(30)) for _ in range(10)]
    twin = GaussNewton(copy.deepcopy(model := network(3, 2, 3)))
    n = averaged_batches([twin.step(*batch).item() for batch in batches])
    shortening = assert_follows_the_rule(model, nn.MSELoss(), batches).state_dict()["latest"][
        "shortening"
    ]
    assert 1.2 < shortening == pytest.approx(n**0.5)


@pytest.mark.parametrize(("noise", "least", "most"), [(0, 1, 3), (1, 9, 11.001)])
def test_steps_slow_only_once_the_loss_has_stopped_falling(noise, least, most):
    torch.manual_seed(0)
    optimizer = GaussNewton(nn.Linear(3, 3).double())
    for _ in range(151):
        optimizer.step(x := reals(30), x + noise * reals(30))
    assert least < optimizer.slowing < most


def test_steps_slow_no_more_than_their_number_allows_after_the_loss_has_jumped():
    torch.manual_seed(0)
    optimizer = GaussNewton(nn.Linear(3, 3).double())
    for scale in [1e-3] * 30 + [1e3]:
        optimizer.step(reals(30), scale * reals(30))
    assert optimizer.slowing == pytest.approx(1 + 30 / 15)


class Centred(nn.Module):
    def forward(self, x):
        return x - x.mean(0)


def test_rows_that_are_right_only_at_the_first_step_are_not_trusted():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(3, 2), Centred(), nn.Linear(2, 3)).double()
    nn.init.zeros_(model[2].weight)  # which hides that the examples interact
    assert_follows_the_rule(model, nn.MSELoss(), [(reals(6), reals(6)) for _ in range(5)])


def test_it_solves_in_the_smaller_space():
    optimizer, forms = GaussNewton(network(3, 4, 3)), []
    for _ in range(4):
        optimizer.step(reals(4), reals(4))
        forms.append(optimizer.form)
    assert forms == ["low_rank", "low_rank", "dense", "dense"]  # 12 rows a step, 31 weights


def test_the_first_damping_is_the_largest_diagonal_entry():
    model, batch = network(3, 2, 3), (reals(20), reals(20))
    matrix = linearised(model, nn.MSELoss(), *batch)[2]
    (optimizer := GaussNewton(model)).step(*batch)
    assert optimizer.damping == pytest.approx(matrix.diagonal().max().item())


def test_a_low_rank_memory_is_frequent_directions():
    torch.manual_seed(0)
    model, identity = network(3, 8, 3), torch.eye(59, dtype=torch.float64)
    optimizer, kept, shed = GaussNewton(model, form="low_rank", rank=4), 0 * identity, 0
    for k in range(6):
        batch, before = (reals(4), reals(4)), weights(model)
        _, gradient, matrix, _ = linearised(model, nn.MSELoss(), *batch)
        optimizer.step(*batch)
        values, vectors = torch.linalg.eigh(kept)
        kept = vectors[:, -4:] * (values[-4:] - values[-5]) @ vectors[:, -4:].T
        kept, shed = k / (k + 1) * kept + matrix, k / (k + 1) * (shed + values[-5] / 10)
        step = torch.linalg.solve(kept + (shed + optimizer.damping) * identity, -gradient)
        assert (weights(model) - before - step).norm() < 1e-9 * step.norm()
    assert len(optimizer.state_dict()["latest"]["metric"]["rows"]) == 4


def test_convolutions_and_batch_norm():
    torch.manual_seed(0)
    layers = nn.Conv1d(1, 2, 2), nn.BatchNorm1d(2), nn.Tanh(), nn.Flatten(), nn.Linear(4, 3)
    model = nn.Sequential(*layers).double()
    batches = [(reals(5)[:, None], reals(5)) for _ in range(4)]
    assert_follows_the_rule(model, nn.MSELoss(), batches)
    assert model[1].num_batches_tracked == 4


def heat(model, x, y):
    """u″ = y inside, and u = 0 at three points."""
    u = model(x := x.requires_grad_())
    (slope,) = torch.autograd.grad(u.sum(), x, create_graph=True)
    (second,) = torch.autograd.grad(slope[:, 0].sum(), x, create_graph=True)
    return second[:, :1] - y, model(x[:3].detach().round())


class Stacked(nn.Module):
    """The same residuals as one output, whose sum of squares is the loss."""

    def __init__(self, model, y):
        super().__init__()
        self.model, self.y = model, y

    def forward(self, x):
        return torch.cat([r / len(r) ** 0.5 for r in heat(self.model, x.clone(), self.y)])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("count", [5, 40])
def test_residuals_that_differentiate_the_model(form, count):
    torch.manual_seed(0)
    x, y = reals(count), reals(count)[:, :1]
    assert_follows_the_rule(
        Stacked(network(3, 4, 3, 1), y),
        lambda r, _: r.square().sum(),
        [(x, y)] * 5,
        lambda stacked: GaussNewton(stacked.model, residuals=heat, form=form),
    )


def test_a_sampled_matrix_is_right_on_average(monkeypatch):
    monkeypatch.setattr(factor, "_DEAR", 0)
    torch.manual_seed(0)
    model, batch = network(3, 3), (reals(40), labels(40))
    exact = linearised(model, nn.CrossEntropyLoss(), *batch)[2]

    def matrix(seed, **options):
        twin = GaussNewton(copy.deepcopy(model), nn.CrossEntropyLoss(), form="dense", **options)
        rows = factor.Factor.rows
        with monkeypatch.context() as patch:
            patch.setattr(factor.Factor, "rows", lambda self, _, check: rows(self, seed, check))
            twin.step(*batch)
        state = twin.state_dict()["latest"]
        return state["metric"]["matrix"] / state["scales"].outer(state["scales"])

    assert (matrix(0, exact=True) - exact).norm() < 1e-12
    samples = torch.stack(list(map(matrix, range(64))))
    errors = (samples - exact).norm(dim=(1, 2))
    assert errors.min() > 1e-3 * exact.norm()
    assert (samples.mean(0) - exact).norm() < errors.mean() / 4


def test_memory_averages_out_the_noise():
    torch.manual_seed(0)
    model, x = network(3, 3), reals(2000)
    y = x + reals(2000)
    optimizer, design = GaussNewton(model), functional.pad(x, (0, 1), value=1)
    for batch in list(zip(x.split(20), y.split(20), strict=True)) * 5:
        optimizer.step(*batch)
    best = design @ torch.linalg.lstsq(design, y).solution
    # A fit to one batch would be off by 4/20.
    assert functional.mse_loss(model(x), best) < 0.03


@pytest.mark.parametrize("loss_fn", [nn.L1Loss(), partial(functional.huber_loss, delta=0.01)])
def test_robust_losses_ignore_outliers(loss_fn):
    torch.manual_seed(0)
    model, x = network(3, 3), reals(100)
    y = x + 50 * (torch.arange(100)[:, None] < 5)
    optimizer = GaussNewton(model, loss_fn)
    for _ in range(30):
        optimizer.step(x, y)
    assert (model(x) - x).abs().max() < 0.01


def test_small_batches_of_labels_do_not_blow_up():
    torch.manual_seed(0)
    model, x = network(3, 8, 3).float(), reals(1200).float()
    y = (x + 0.5 * torch.randn(1200, 3)).argmax(1)
    optimizer = GaussNewton(model, nn.CrossEntropyLoss())
    for batch in zip(x[:800].split(4), y[:800].split(4), strict=True):
        optimizer.step(*batch)
    assert functional.cross_entropy(model(x[800:]), y[800:]) < 0.7


@pytest.mark.parametrize("seed", range(10))
def test_it_rests_at_an_exact_fit(seed):
    torch.manual_seed(seed)
    model, x = network(3, 3).float(), reals(10).float()
    optimizer = GaussNewton(model)
    losses = [optimizer.step(x, 2 * x).item() for _ in range(80)]
    assert max(losses[20:]) < 1e-11
    assert optimizer.damping < 1e4  # so that new data would be learnt at once
    y, before = model(x).detach(), weights(model)
    assert optimizer.step(x, y) == 0
    assert torch.equal(weights(model), before)
