import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.sgn_oracle import moved, nearest, outputs_and_jacobian, problem, weights
from torch import nn

from effsharp.optim.sgn.optimizer import SGN
from effsharp.optim.sgn.projection import project
from effsharp.sgn_theory.convergence import certificate_term, initial_certificate
from effsharp.sgn_theory.setting import Setting

seeds = st.integers(0, 2**16)


def decades(low, high):
    return st.floats(low, high).map(lambda exponent: 10**exponent)


@given(seeds, st.integers(1, 40), st.integers(1, 60), decades(-2, 2.5), decades(-4, 0.3))
def test_the_projection_meets_its_optimality_conditions(seed, size, count, scale, share):
    torch.manual_seed(seed)
    rows = scale * torch.randn(count, size).double() * torch.logspace(0, -3, size)
    metric = torch.eye(size) + rows.T @ rows
    offset = torch.randn(size).double()
    radius = share * offset.norm().item()
    point = project(offset, radius, lambda v: torch.linalg.solve(metric, v))
    if share >= 1:
        assert torch.equal(point, offset)
        return
    force = metric @ (offset - point)
    multiplier = force @ point / radius**2
    scale = torch.linalg.matrix_norm(metric, 2) * offset.norm()
    assert point.norm().item() == pytest.approx(radius, rel=1e-12)
    assert multiplier * radius > -1e-12 * scale
    assert (force - multiplier * point).norm() < 1e-9 * scale
    assert (point - nearest(metric, offset, radius)).norm() < 1e-8 * radius


@given(seeds, st.integers(1, 8), st.integers(1, 12), st.integers(2, 24), decades(-2, 1))
def test_the_sketch_keeps_its_guarantee_and_steps_in_its_own_metric(
    seed, kept, batch, size, damping
):
    torch.manual_seed(seed)
    rows = torch.randn(12 * batch, size).double() * torch.logspace(0, -2, size)
    model = nn.Linear(size, 1, bias=False).double()
    optimizer = SGN(model, damping=damping, form="sketch", sketch_size=kept)
    for x in rows.split(batch):
        before, y = weights(model), torch.randn(batch).double()
        optimizer.step(x, y)
    state = optimizer.state_dict()["path"]["metric"]
    sketch, shed = state["rows"] * damping**0.5, state["shed"] * damping
    assert len(sketch) <= kept + max(kept, batch)
    rounding = 1e-12 * rows.square().sum()
    missing = torch.linalg.eigvalsh(rows.T @ rows - sketch.T @ sketch)
    assert -rounding <= missing[0] <= missing[-1] <= shed + rounding
    squares = torch.linalg.svdvals(rows).square()
    assert all(shed <= squares[j:].sum() / (kept + 1 - j) + rounding for j in range(kept + 1))

    metric = (damping + shed) * torch.eye(size).double() + sketch.T @ sketch
    step = torch.linalg.solve(metric, x.T @ (x @ before - y))
    assert torch.allclose(weights(model), before - 2 * step, rtol=1e-8, atol=1e-10)
    assert torch.allclose(optimizer.preconditioner().solve(metric @ before), before, atol=1e-9)
    assert optimizer.log_determinant == pytest.approx((metric / damping).logdet().item())


def regret_and_certificate(model, batches, setting, radius, comparator):
    """Also returns the term that the certificate drops, ‖w_k − w̄‖²_H/(2η)."""
    optimizer = SGN(model, setting.lr, setting.alpha, setting.damping, radius)
    best = moved(model, comparator)
    regret, certificate = 0.0, initial_certificate(setting, (weights(model) - comparator).norm())
    metric = setting.damping * torch.eye(len(comparator)).double()
    for x, y in batches:
        outputs, jacobian = outputs_and_jacobian(model, x)
        slopes, other, away = outputs - y, best(x).flatten().detach(), weights(model) - comparator
        regret += optimizer.step(x, y) - (other - y).square().sum() / 2
        metric += setting.alpha * jacobian.T @ jacobian
        gradient = slopes @ jacobian
        decrement = (gradient @ torch.linalg.solve(metric, gradient)).item()
        certificate += certificate_term(
            setting, slopes, outputs - other, jacobian @ away, decrement
        )
    away = weights(model) - comparator
    return regret, certificate, away @ metric @ away / (2 * setting.lr)


@given(
    seeds, st.integers(1, 3), decades(-1, 1.5), decades(-2, 1), decades(-1, 0.7), st.floats(0, 1)
)
def test_the_certificate_bounds_the_regret_on_every_path(seed, depth, lr, damping, radius, reach):
    model, batches = problem(seed, depth=depth)
    direction = nn.functional.normalize(torch.randn_like(weights(model)), dim=0)
    comparator = weights(model) + reach * radius * direction
    setting = Setting(lr, 0.5, damping, batch=4, steps=len(batches))
    regret, certificate, slack = regret_and_certificate(model, batches, setting, radius, comparator)
    assert regret <= certificate - slack + 1e-9


def test_without_a_projection_the_certificate_is_an_identity():
    model, batches = problem(depth=2)
    comparator = weights(model) + torch.randn_like(weights(model))
    setting = Setting(1.3, 0.5, 0.2, batch=4, steps=len(batches))
    regret, certificate, slack = regret_and_certificate(model, batches, setting, None, comparator)
    assert (regret + slack).item() == pytest.approx(certificate.item(), rel=1e-10)
