import math

import pytest
import torch
from support.problems import classifier, cut, quadratic, regressor
from torch import nn

import effsharp
from effsharp import ConvergenceWarning, NonFiniteError, effective_sharpness, sharpness


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"damping": 0}, "damping must be positive"),
        ({"damping": -1e-3}, "damping must be positive"),
        ({"damping": math.nan}, "damping must be positive"),
        ({"tol": 0}, "tol must be positive"),
        ({"max_steps": 0}, "max_steps must be a positive integer"),
        ({"preconditioner": "fisher"}, "one of 'empirical_fisher'"),
        ({"preconditioner": lambda v: v[1:]}, r"shape \(31,\)"),
        ({"preconditioner": lambda v: -v}, "not positive definite"),
        ({"preconditioner": torch.zeros_like}, "not positive definite"),
        ({"preconditioner": lambda v: v * math.nan}, "not finite"),
        ({"start": torch.ones(3)}, "start must be"),
        ({"start": torch.full((31,), math.nan)}, "start is not finite"),
        ({"reduction": "average"}, "reduction must be one of"),
        ({"reduction": "sum"}, "contradicts"),
        ({"spread": 1}, "spread must be"),
    ],
)
def test_bad_settings_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        effective_sharpness(*classifier(), **arguments)


def test_bad_data_is_named():
    model, loss_fn, (x, y) = regressor()
    spoiled = x.index_fill(0, torch.tensor(7), math.nan)
    for data, error, message in [
        ([], ValueError, "empty"),
        (iter([]), ValueError, "empty"),
        ((x[:0], y[:0]), ValueError, "empty"),
        (cut((spoiled, y), 6, 6), NonFiniteError, "inputs of batch 1 contain NaN"),
        ((x, spoiled[:, :2]), NonFiniteError, "targets of batch 0 contain NaN"),
        ((x, y / 0), NonFiniteError, "the loss is inf"),
        (x, TypeError, r"an \(x, y\) pair"),
        ([(x, y, y)], TypeError, r"an \(x, y\) pair"),
        ([(x.numpy(), y.numpy())], TypeError, "tensors"),
    ]:
        with pytest.raises(error, match=message):
            sharpness(model, loss_fn, data)


def test_bad_losses_and_models_are_named():
    model, loss_fn, (x, y) = classifier()
    for bad_loss, error, message in [
        (nn.CrossEntropyLoss(reduction="none"), ValueError, r"scalar tensor, got shape \(12,\)"),
        (lambda output, y: loss_fn(output, y).item(), ValueError, "scalar tensor"),
        (lambda output, y: loss_fn(output.detach(), y), ValueError, "does not depend"),
        (nn.CrossEntropyLoss, TypeError, "callable loss_fn"),
    ]:
        with pytest.raises(error, match=message):
            sharpness(model, bad_loss, (x, y))
    with pytest.raises(ValueError, match="every target is ignored"):
        sharpness(model, loss_fn, (x, torch.full_like(y, -100)))
    with pytest.raises(ValueError, match="not convex"):
        effective_sharpness(model, lambda o, y: -loss_fn(o, y), (x, y), "gauss_newton")
    with pytest.raises(ValueError, match="no parameter that requires gradients"):
        sharpness(model.requires_grad_(False), loss_fn, (x, y))


@pytest.mark.parametrize("scale", [1e12, 1e100, math.inf])
@pytest.mark.parametrize("measure", [effective_sharpness, effsharp.stability_bounds])
def test_divergence_is_a_floating_point_error(measure, scale):
    model, loss_fn, data = regressor()
    model[2].weight.data *= scale
    with pytest.raises(FloatingPointError, match="diverged") as caught:
        measure(model, loss_fn, data)
    assert isinstance(caught.value, ValueError)


def test_too_few_steps_warn_at_the_callers_line_and_show_in_the_result():
    with pytest.warns(ConvergenceWarning, match="did not converge") as caught:
        found = sharpness(*classifier(), max_steps=2)
    assert (found.converged, found.products) == (False, 2)
    assert found.error > 1e-4 * abs(found.value)
    assert caught[0].filename == __file__


def test_a_tolerance_beyond_the_precision_is_not_claimed():
    model, loss_fn, (x, y) = classifier()
    with pytest.warns(ConvergenceWarning, match="precision"):
        found = sharpness(model.float(), loss_fn, (x.float(), y), tol=1e-12)
    assert not found.converged
    assert 1e-8 < found.error / found.value < 1e-5


def test_an_asymmetric_solve_does_not_pass_as_converged():
    problem = classifier()
    skewed = torch.eye(31).double() + 0.05 * torch.randn(31, 31).double().triu(1)
    with pytest.warns(ConvergenceWarning, match="not symmetric"):
        assert not effective_sharpness(*problem, skewed.mv).converged


def test_what_cannot_fit_is_refused_with_its_size_and_a_remedy():
    problem = quadratic(torch.ones(10**6))
    with pytest.raises(MemoryError, match=r"16,000\.0 GB.*stability_bounds"):
        effsharp.dense_curvature(*problem)
    with pytest.raises(MemoryError, match=r"Lanczos basis.* GB.*fewer eigenvalues"):
        effsharp.Curvature(*problem).largest(500_000)


def test_only_long_solves_show_progress(capsys, monkeypatch):
    sharpness(*classifier())
    assert capsys.readouterr().err == ""
    monkeypatch.setattr("effsharp.curvature.progress.QUIET_SECONDS", 0)
    sharpness(*classifier())
    assert "Lanczos" in capsys.readouterr().err
