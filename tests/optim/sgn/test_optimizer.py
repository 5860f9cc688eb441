import copy
import io
import runpy
from pathlib import Path

import pytest
import torch
from support.sgn_oracle import dense_path, moved, outputs_and_jacobian, problem, weights
from torch import nn

import effsharp
from effsharp.optim.sgn.optimizer import FORMS, SGN
from effsharp.sgn_theory.kalman import kalman_step


def trained(model, batches, **settings):
    optimizer = SGN(model, **settings)
    path = [weights(model)]
    for batch in batches:
        optimizer.step(*batch)
        path.append(weights(model))
    return optimizer, torch.stack(path)


def half_squares(output, target):
    return (output.flatten() - target).square().sum() / 2


@pytest.mark.parametrize("depth", [1, 2, 3])
@pytest.mark.parametrize(("radius", "tolerance"), [(None, 1e-10), (0.5, 1e-8)])
def test_exact_forms_match_a_dense_solve_over_60_steps(depth, radius, tolerance):
    model, batches = problem(steps=60, depth=depth)
    settings = {"lr": 1.0, "alpha": 0.5, "damping": 0.05, "radius": radius}
    expected, metric = dense_path(model, batches, **settings)
    if radius:
        assert ((expected - expected[0]).norm(dim=1) > radius - 1e-9).sum() > 20
    for form in FORMS:  # a sketch that never shrinks is exact too
        own = copy.deepcopy(model)
        optimizer, path = trained(own, batches, form=form, sketch_size=120, **settings)
        assert (path - expected).norm(dim=1).max() < tolerance
        assert optimizer.log_determinant == pytest.approx(
            (metric / 0.05).logdet().item(), rel=tolerance
        )
        with optimizer.averaged():
            assert (weights(own) - expected[:-1].mean(0)).norm() < tolerance
        assert torch.equal(weights(own), path[-1])


def test_the_default_changes_over_when_there_are_as_many_rows_as_weights():
    model, batches = problem(steps=8)
    optimizer, forms = SGN(model), []
    for batch in batches:
        optimizer.step(*batch)
        forms.append(optimizer.form)
    assert forms == ["low_rank"] * 5 + ["dense"] * 3


def test_only_the_ratios_to_alpha_matter():
    _, path = trained(*problem(), radius=0.3)
    _, scaled = trained(*problem(), lr=200, alpha=100, damping=100, radius=0.3)
    assert (path - scaled).abs().max() < 1e-12


@pytest.mark.parametrize("reduce", [torch.sum, torch.clone])
def test_another_strongly_convex_loss(reduce):
    model, batches = problem()
    expected, _ = dense_path(model, batches, slope=lambda f, y: (f - y).sinh())
    _, path = trained(model, batches, loss_fn=lambda f, y: reduce((f - y).cosh()))
    assert (path - expected).abs().max() < 1e-12


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(3, 3))

    def forward(self, x):
        return ((x @ self.weight).tanh() @ self.weight).sum(1).squeeze()


@pytest.mark.parametrize(
    "build",
    [
        Tied,
        lambda: nn.Sequential(nn.Linear(3, 5), nn.LayerNorm(5), nn.GELU(), nn.Linear(5, 1)),
        lambda: nn.Sequential(nn.Linear(3, 5), nn.BatchNorm1d(5), nn.Linear(5, 1)),
        lambda: nn.Sequential(nn.Unflatten(1, (1, 3)), nn.Conv1d(1, 1, 3), nn.Flatten()),
    ],
)
def test_any_module_with_one_output_per_example(build):
    _, batches = problem()
    model = build().double()
    expected, _ = dense_path(model, batches, lr=1.0)
    assert (trained(model, batches, lr=1.0)[1] - expected).abs().max() < 1e-10


def test_a_float32_model_keeps_its_metric_in_float64():
    model, batches = problem(steps=30)
    expected, _ = dense_path(model, batches)
    single = [(x.float(), y.float()) for x, y in batches]
    optimizer, path = trained(model.float(), single)
    assert path.dtype == torch.float32
    assert (path - expected).abs().max() < 1e-4
    assert optimizer.state_dict()["path"]["metric"]["dense"].dtype == torch.float64


@pytest.mark.parametrize("loss_fn", [None, nn.MSELoss(reduction="sum")])
def test_a_column_of_targets_means_the_same_as_a_vector(loss_fn):
    model, batches = problem()
    columns = [(x, y[:, None]) for x, y in batches]
    _, path = trained(copy.deepcopy(model), columns, loss_fn=loss_fn)
    assert torch.equal(path, trained(model, batches, loss_fn=loss_fn)[1])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("pause", [0, 3, 9])
def test_a_saved_state_resumes_exactly(form, pause):
    model, batches = problem(steps=14)
    model, batches = model.float(), [(x.float(), y.float()) for x, y in batches]
    settings = {"form": form, "sketch_size": 5, "radius": 0.4, "damping": 0.1}
    optimizer, _ = trained(model, batches[:pause], **settings)
    twin, state, stream = copy.deepcopy(model), optimizer.state_dict(), io.BytesIO()
    for batch in batches[pause:]:
        optimizer.step(*batch)
    torch.save(state, stream)
    stream.seek(0)
    resumed = SGN(twin)
    resumed.load_state_dict(torch.load(stream, weights_only=True))
    for batch in batches[pause:]:
        resumed.step(*batch)
    assert torch.equal(weights(twin), weights(model))
    assert resumed.log_determinant == optimizer.log_determinant
    with optimizer.averaged(), resumed.averaged():
        assert torch.equal(weights(twin), weights(model))


def test_a_copy_trains_on_its_own():
    model, batches = problem(steps=10)
    optimizer, _ = trained(model, batches[:7])
    twin, copied = copy.deepcopy((model, optimizer))
    for own in (copied, optimizer):
        for batch in batches[7:]:
            own.step(*batch)
    assert torch.equal(weights(twin), weights(model))


def test_a_scheduler_sets_the_step_size():
    model, batches = problem(steps=1)
    expected, _ = dense_path(model, batches, lr=0.5)
    optimizer = SGN(model)
    torch.optim.lr_scheduler.ConstantLR(optimizer, 0.25)
    optimizer.step(*batches[0])
    assert (weights(model) - expected[1]).norm() < 1e-12


def test_the_metric_is_a_preconditioner_for_the_solver_and_the_monitor():
    model, batches = problem(steps=3)
    path, metric = dense_path(model, batches, damping=0.1)
    x, y = batches[-1]
    shapes = {name: p.shape for name, p in model.named_parameters()}

    def top(vector):
        def loss(flat):
            parts = zip(shapes.items(), flat.split([18, 6]), strict=True)
            named = {name: part.view(shape) for (name, shape), part in parts}
            return half_squares(torch.func.functional_call(model, named, x), y)

        hessian = torch.autograd.functional.hessian(loss, vector)
        return torch.linalg.eigvals(torch.linalg.solve(metric, hessian)).real.max().item()

    optimizer = SGN(model, damping=0.1)
    with effsharp.Monitor(model, half_squares, (x, y), optimizer, every=1, tol=1e-8) as monitor:
        for batch in batches:
            optimizer.step(*batch)
    assert monitor.rows[-1]["s_eff"] == pytest.approx(top(path[-2]), rel=1e-6)
    assert monitor.rows[-1]["threshold"] == 1
    found = effsharp.effective_sharpness(model, half_squares, (x, y), optimizer, tol=1e-8)
    assert found.value == pytest.approx(top(path[-1]), rel=1e-6)


def test_the_corrected_kalman_recursion_is_eq_4():
    model, batches = problem(steps=10, depth=2)
    path, metric = dense_path(model, batches, lr=1.5, alpha=0.7, damping=0.3)
    vector, inverse = path[0], torch.eye(len(metric)).double() / 0.3
    for x, y in batches:
        outputs, jacobian = outputs_and_jacobian(moved(model, vector), x)
        move, inverse = kalman_step(inverse, jacobian, outputs - y, lr=1.5, alpha=0.7)
        vector = vector + move
    assert (vector - path[-1]).norm() < 1e-12
    assert (inverse - metric.inverse()).abs().max() < 1e-12


def test_the_example_fits_to_near_the_noise():
    found = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "regression.py"))
    assert found["error"] < 0.2
