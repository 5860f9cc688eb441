import copy

import pytest
import torch
from pytest import approx
from support.oracle import flat
from support.precision import TF32_SWITCHES, reduced_precision
from support.problems import classifier, cut, train
from torch import nn

import effsharp

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize(
    "name", [None, "empirical_fisher", "gauss_newton", "diagonal_fisher", "block_fisher", "kfac"]
)
def test_measurements_match_the_cpu(name):
    model, loss_fn, data = classifier()
    expected = effsharp.effective_sharpness(model, loss_fn, data, name, tol=1e-8)
    state = torch.cuda.get_rng_state()
    found = effsharp.effective_sharpness(model.cuda(), loss_fn, cut(data, 9, 3), name, tol=1e-8)
    assert found.value == approx(expected.value, rel=1e-7)
    assert found.vector.is_cuda
    assert torch.equal(torch.cuda.get_rng_state(), state)


def test_bounds_and_the_spectrum_match_the_cpu():
    def measure(*problem):
        operator = effsharp.Curvature(*problem, preconditioner="empirical_fisher")
        bounds = vars(effsharp.stability_bounds(*problem, tol=1e-8))
        return [*bounds.values(), operator.trace().value, *operator.density(1, 4).nodes]

    model, loss_fn, data = classifier()
    expected = measure(model, loss_fn, data)
    assert measure(model.cuda(), loss_fn, data) == approx(expected)


def test_monitored_training_matches_the_cpu():
    model, loss_fn, data = classifier()
    results = []
    for device in ("cpu", "cuda"):
        problem = copy.deepcopy(model).to(device), loss_fn, tuple(t.to(device) for t in data)
        optimizer = torch.optim.AdamW(problem[0].parameters())
        monitor = effsharp.Monitor(*problem, optimizer, every=1, tol=1e-8)
        train(*problem, optimizer, 3)
        effsharp.optim.NaturalGradient(*problem[:2], 0.1, 0.1).step(*problem[2])
        results.append([*monitor.to_frame()["s_eff"], *flat(problem[0].parameters()).tolist()])
    assert results[1] == approx(results[0])


def test_kfac_does_not_wait_for_the_device_between_rebuilds():
    model, loss_fn, data = classifier()
    optimizer = effsharp.optim.KFAC(model.cuda(), loss_fn, 0.01, 0.1, 5, momentum=0.9, clip=1.0)
    x, y = (t.cuda() for t in data)
    first = optimizer.step(x, y)
    torch.cuda.set_sync_debug_mode("error")
    try:
        second = optimizer.step(x, y)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert second < first


@pytest.mark.parametrize("way", TF32_SWITCHES)
def test_tf32_does_not_reach_a_measurement(way):
    torch.manual_seed(0)
    layers = nn.Conv2d(16, 32, 3), nn.Tanh(), nn.Flatten(), nn.Linear(512, 64)
    model, loss_fn = nn.Sequential(*layers), nn.CrossEntropyLoss()
    x, y = torch.randn(64, 16, 6, 6), torch.randint(64, (64,))
    vector = torch.randn(sum(p.numel() for p in model.parameters()))

    def measure(model, x):
        operator = effsharp.Curvature(model, loss_fn, (x, y), preconditioner="kfac", damping=0.1)
        return (operator @ vector).cpu().double(), model(x).cpu().double()

    exact = measure(copy.deepcopy(model).double(), x.double())
    with reduced_precision(way):
        found = measure(model.cuda(), x.cuda())
        effsharp.optim.KFAC(model, loss_fn, 0.01, 0.1).step(x.cuda(), y.cuda())
    product, output = ((a - b).norm() / b.norm() for a, b in zip(found, exact, strict=True))
    assert product < 2e-5
    if torch.cuda.get_device_capability()[0] > 7:
        assert output > 1e-4, "TF32 is on again after the measurement"
