import math

import pytest
import torch
from support.sgn_oracle import dense_path, problem, weights
from torch import nn

from effsharp.curvature.errors import NonFiniteError
from effsharp.optim.sgn.optimizer import FORMS, SGN
from effsharp.sgn_theory.network import Network


def spoiled(tensor, value):
    tensor = tensor.clone()
    tensor.view(-1)[0] = value
    return tensor


BAD_BATCHES = [
    (lambda x, y: (spoiled(x, math.nan), y), NonFiniteError, "inputs .* not finite"),
    (lambda x, y: (spoiled(x, math.inf), y), NonFiniteError, "inputs .* not finite"),
    (lambda x, y: (x, spoiled(y, math.nan)), NonFiniteError, "targets .* not finite"),
    (lambda x, y: (x, spoiled(y, 1e200)), NonFiniteError, "the loss is inf"),
    (lambda x, y: (x, y[:-1]), ValueError, r"target must .* \(4,\) or \(4, 1\), got \(3,\)"),
    (lambda x, y: (x, y[None]), ValueError, r"got \(1, 4\)"),
    (lambda x, y: (x, y[:, None].expand(-1, 2)), ValueError, r"got \(4, 2\)"),
    (lambda x, y: (x, y.tolist()), TypeError, "target must be a tensor"),
    (lambda x, y: (x[:0], y[:0]), ValueError, "empty"),
]


@pytest.mark.parametrize("form", FORMS)
def test_a_refused_step_leaves_no_trace(form):
    ends = []
    for faults in ([], BAD_BATCHES):
        model, batches = problem(steps=8)
        optimizer = SGN(model, radius=0.5, form=form, sketch_size=4)
        (group,) = optimizer.param_groups
        for batch in batches:
            for spoil, error, message in faults:
                with pytest.raises(error, match=message):
                    optimizer.step(*spoil(*batch))
            if faults:  # this one fails after the batch has been added to a trial metric
                group["lr"] = 1e300
                with pytest.raises(NonFiniteError, match="step is not finite"):
                    optimizer.step(*batch)
                group["lr"] = 2.0
            optimizer.step(*batch)
        with optimizer.averaged():
            average = weights(model)
        ends.append((weights(model).tolist(), average.tolist(), optimizer.log_determinant))
    assert ends[0] == ends[1]


@pytest.mark.parametrize(
    "name", ["lr", "alpha", "damping", "radius", "sketch_size", "memory_limit"]
)
@pytest.mark.parametrize("value", [0, -1, math.nan, math.inf])
def test_settings_must_be_positive(name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        SGN(nn.Linear(2, 1), **{name: value})


@pytest.mark.parametrize(("form", "steps"), [("auto", 3), ("low_rank", 3), ("dense", 0)])
def test_past_the_memory_limit_it_refuses_and_names_the_sketch(form, steps):
    model, batches = problem()
    limit = 8 * 24 * 12
    optimizer = SGN(model, form=form, memory_limit=limit)
    for batch in batches[:steps]:
        optimizer.step(*batch)
    before, log_determinant = weights(model), optimizer.log_determinant
    with pytest.raises(MemoryError, match=r'memory_limit .* form="sketch"'):
        optimizer.step(*batches[steps])
    assert torch.equal(weights(model), before)
    assert optimizer.log_determinant == log_determinant
    sketched = SGN(model, form="sketch", sketch_size=6, memory_limit=limit)
    assert all(sketched.step(*batch).isfinite() for batch in batches)


@pytest.mark.parametrize("form", FORMS)
def test_a_damping_that_rounding_would_swallow(form):
    model, batches = problem()
    with pytest.raises(NonFiniteError, match="lost to rounding"):
        SGN(model, damping=1e-20, form=form).step(*batches[0])


def test_models_and_losses_that_do_not_fit():
    model, (batch, *_) = problem()
    with pytest.raises(TypeError, match="the model itself"):
        SGN(model.parameters())
    with pytest.raises(ValueError, match="form must be one of"):
        SGN(model, form="diagonal")
    with pytest.raises(ValueError, match='reduction="sum"'):
        SGN(model, loss_fn=nn.MSELoss())
    with pytest.raises(
        ValueError, match=r"target must have the output's shape \(4, 2\), got \(4,\)"
    ):
        SGN(nn.Linear(3, 2).double()).step(*batch)
    with pytest.raises(ValueError, match="only through the model's output"):
        SGN(model, loss_fn=lambda f, y: f @ y + model.readout.weight.sum()).step(*batch)
    with pytest.raises(ValueError, match="even width"):
        Network(3, 5)


def test_uses_that_would_corrupt_the_metric():
    model, (batch, *_) = problem()
    optimizer = SGN(model)
    with pytest.raises(ValueError, match="before its first step"):
        optimizer.preconditioner()
    optimizer.step(*batch)
    with optimizer.averaged(), pytest.raises(RuntimeError, match="averaged weights"):
        optimizer.step(*batch)
    with pytest.raises(ValueError, match="one parameter group"):
        optimizer.add_param_group({"params": [nn.Parameter(torch.ones(1))]})
    with pytest.raises(ValueError, match="state is of 24 weights, the model has 32"):
        SGN(Network(3, 8)).load_state_dict(optimizer.state_dict())
    with pytest.raises(ValueError, match="not saved by SGN"):
        optimizer.load_state_dict(torch.optim.Adam(model.parameters()).state_dict())
    optimizer.param_groups[0]["damping"] = 2.0
    with pytest.raises(ValueError, match="damping is part of the metric"):
        optimizer.step(*batch)


def test_a_run_can_go_on_under_a_higher_limit():
    model, batches = problem()
    optimizer = SGN(model, memory_limit=8 * 24 * 4)
    optimizer.step(*batches[0])
    with pytest.raises(MemoryError):
        optimizer.step(*batches[1])
    state = optimizer.state_dict()
    state["param_groups"][0]["memory_limit"] = 1e6
    optimizer.load_state_dict(state)
    optimizer.step(*batches[1])
    expected, _ = dense_path(problem()[0], batches[:2])
    assert (weights(model) - expected[-1]).norm() < 1e-12
