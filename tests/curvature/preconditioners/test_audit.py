"""`error` covers rounding, or the solve says that it has not converged."""

import copy
import warnings

import pytest
import torch
from support.problems import classifier, regressor, train

import effsharp
from effsharp.curvature.preconditioners.choice import NAMES


def is_honest(problem, name, damping):
    model, loss_fn, (x, y) = problem
    narrow = copy.deepcopy(model).float(), loss_fn, (x.float(), y.float() if y.ndim > 1 else y)
    wide = (
        copy.deepcopy(narrow[0]).double(),
        loss_fn,
        [t.double() if t.ndim > 1 else t for t in narrow[2]],
    )
    with warnings.catch_warnings(action="ignore"):
        try:
            found = effsharp.effective_sharpness(*narrow, name, damping)
        except effsharp.NonFiniteError as error:
            return "lost to rounding" in str(error), False
        exact = effsharp.effective_sharpness(*wide, name, damping, tol=1e-7)
    covered = abs(found.value - exact.value) <= found.error + exact.error
    return covered or not found.converged, found.converged


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("make", [classifier, regressor])
@pytest.mark.parametrize("examples", [6, 60])
def test_under_any_damping(name, make, examples):
    assert is_honest(make(examples), name, 1e-3) == (True, True)
    for damping in (1e-5, 1e-7, 1e-9, 1e-11):
        assert is_honest(make(examples), name, damping)[0], damping


@pytest.mark.parametrize("name", ["empirical_fisher", "gauss_newton"])
@pytest.mark.parametrize("damping", [1e-5, 1e-7])
@pytest.mark.slow
def test_with_iterative_solves(name, damping, iterative_solves):
    assert is_honest(classifier(), name, damping)[0]


@pytest.mark.parametrize("name", [None, *NAMES])
@pytest.mark.parametrize("confidence", [3, 10, 30])
def test_for_a_classifier_that_fits_perfectly(name, confidence):
    model, loss_fn, data = problem = classifier(6)
    train(*problem, torch.optim.Adam(model.parameters(), 0.1), 400)
    for p in model[2].parameters():
        p.data *= confidence / 3
    assert loss_fn(model(data[0]), data[1]) < 0.01
    assert is_honest(problem, name, 1e-6)[0]
