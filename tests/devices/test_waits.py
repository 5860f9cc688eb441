"""How often the host waits for the device, and that no kernel is made to assert."""

import pytest
import torch
from support.problems import cut, train
from support.stand_in.process import on_stand_in, waits
from torch import nn
from torch.nn import functional

import effsharp

LOSS = nn.CrossEntropyLoss()


def problem(width=8, depth=12, device="second"):
    torch.manual_seed(0)
    layers = [
        m for _ in range(depth) for m in (nn.Linear(width, width), nn.LayerNorm(width), nn.Tanh())
    ]
    model = nn.Sequential(nn.Linear(3, width), *layers, nn.Linear(width, 3)).to("second")
    x = torch.randn(64, 3)
    return model, (x.to(device), x.argmax(1).to(device))


@pytest.mark.parametrize("is_own", [False, True])
@pytest.mark.parametrize("device", ["second", "cpu"])
@pytest.mark.parametrize("batches", [1, 8])
@on_stand_in("second")
def test_a_row_without_eigenvalues_waits_under_30_times(batches, device, is_own):
    model, data = problem(device=device)
    loss_fn = (lambda f, y: LOSS(f, y)) if is_own else LOSS
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    probe = cut(data, *[64 // batches] * batches)
    monitor = effsharp.Monitor(model, loss_fn, probe, optimizer, 5, eigenvalues=False)
    batch = tuple(t.to("second") for t in data)
    counts = [waits(lambda: train(model, LOSS, batch, optimizer)) for _ in range(6)]
    assert [row["margin"] > 0 for row in monitor.rows] == [True, True]
    assert counts[1:5] == [0] * 4
    assert 0 < min(counts[::5]) <= max(counts[::5]) < 30


@pytest.mark.parametrize("name", [None, "empirical_fisher", "optimizer"])
@pytest.mark.parametrize("batches", [1, 4])
@on_stand_in("second")
def test_a_lanczos_step_waits_once(batches, name):
    model, data = problem(depth=2, device="cpu")
    train(model, LOSS, [t.to("second") for t in data], adam := torch.optim.Adam(model.parameters()))
    choice, data = adam if name == "optimizer" else name, cut(data, *[64 // batches] * batches)

    def solve(steps):
        with pytest.warns(effsharp.ConvergenceWarning):
            effsharp.effective_sharpness(model, LOSS, data, choice, tol=1e-9, max_steps=steps)

    assert waits(lambda: solve(6)) - waits(lambda: solve(2)) == 4
    assert name == "empirical_fisher" or waits(lambda: solve(2)) <= 2 + 10


@on_stand_in("second")
def test_a_large_models_row_waits_once_for_each_product():
    model, data = problem(width=260, depth=1)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    monitor = effsharp.Monitor(model, LOSS, data, optimizer, tol=1e-4)
    count = waits(lambda: train(model, LOSS, data, optimizer))
    assert count - monitor.rows[0]["products"] < 30


@on_stand_in("second")
def test_the_budgets_clock_waits_for_the_device_around_a_row_alone():
    model, data = problem(depth=1)
    optimizer, queued, now = torch.optim.SGD(model.parameters(), 0.01), [0], [0]

    def synchronize(_):
        now[0], queued[0] = now[0] + queued[0], 0

    def pay(_):
        synchronize(None)
        queued[0] += 5

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("effsharp.monitoring.pace.perf_counter", lambda: now[0])
        patch.setattr("torch.accelerator.synchronize", synchronize)
        options = {"budget": 0.125, "callback": pay, "eigenvalues": False}
        monitor = effsharp.Monitor(model, LOSS, data, optimizer, 1, **options)
        for _ in range(130):
            queued[0] += 1
            now[0], queued[0] = now[0] + max(queued[0] - 3, 0), min(queued[0], 3)
            train(model, LOSS, data, optimizer)
    steps = [row["step"] for row in monitor.rows]
    assert steps[1] in range(80, 86)
    assert steps[2] - steps[1] == 40  # a step takes 1 and a row 5, and the host is 3 ahead


@on_stand_in("cuda")
def test_a_fused_optimizer_is_asked_about_skipped_steps_only_near_a_row():
    model = nn.Linear(3, 3).cuda()
    x, y = torch.randn(8, 3).cuda(), torch.randint(3, (8,)).cuda()
    optimizer, scaler = torch.optim.AdamW(model.parameters(), fused=True), torch.amp.GradScaler()
    monitor = effsharp.Monitor(model, LOSS, (x, y), optimizer, 10, eigenvalues=False)

    def step(factor):
        optimizer.zero_grad()
        scaler.scale(LOSS(model(x), y) * factor).backward()
        scaler.step(optimizer)
        scaler.update()

    counts = [waits(lambda t=t: step(torch.inf if t in (2, 3) else 1.0)) for t in range(12)]
    assert counts[1:7] == [0] * 6
    assert (monitor.step, len(monitor.rows)) == (10, 1)
    step(1.0)
    assert [row["step"] for row in monitor.rows] == [0, 10]


class Retriever(nn.Module):
    """Its labels name rows of their batch."""

    def __init__(self):
        super().__init__()
        self.encode = nn.Linear(3, 4)

    def forward(self, queries, passages):
        return self.encode(queries) @ self.encode(passages).T


@pytest.mark.parametrize("labels", ["shuffled", "in order"])
@pytest.mark.parametrize("loss", ["built in", "gather", "subscript"])
@on_stand_in("second")
def test_a_batch_that_cannot_be_cut_makes_no_kernel_assert(loss, labels):
    loss_fn = {
        "built in": LOSS,
        "gather": lambda f, y: -f.log_softmax(1).gather(1, y[:, None]).mean(),
        "subscript": lambda f, y: -f.log_softmax(1)[range(len(f)), y].mean(),
    }[loss]
    model, y = (
        Retriever().to("second"),
        torch.randperm(8) if labels == "shuffled" else torch.arange(8),
    )
    x, y = [torch.randn(8, 3).to("second") for _ in range(2)], y.to("second")
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    monitor = effsharp.Monitor(model, loss_fn, [(x, y)], optimizer, batch_size=8)
    loss_fn(model(*x), y).backward()
    with pytest.warns(UserWarning, match="noise is not known"):
        optimizer.step()
    assert monitor.rows[0]["s_eff"] > 0
    with pytest.raises(IndexError, match="out of range"):
        effsharp.sharpness(model, loss_fn, [(x, y)], spread=2)
    with pytest.raises(IndexError, match="out of range"):
        effsharp.rehearse(model, loss_fn, [(x, y)], optimizer, 2)


@pytest.mark.parametrize("call", ["find_lr", "Monitor", "GaussNewton"])
@on_stand_in("second")
def test_weights_that_leave_a_losss_range_make_no_kernel_assert(call):
    model = nn.Linear(3, 1).to("second")
    nn.init.zeros_(model.weight), nn.init.constant_(model.bias, 0.5)
    x = torch.rand(64, 3).to("second")
    data, loss_fn = (x, (x[:, :1] > 0.5).float()), functional.binary_cross_entropy
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    if call == "find_lr":
        advice = effsharp.find_lr(model, loss_fn, data, optimizer, 8, 20, budget=60)
        assert any(loss == torch.inf for *_, loss in advice.trials) or advice.ruin < 1
    elif call == "Monitor":
        monitor = effsharp.Monitor(model, loss_fn, data, optimizer, eigenvalues=False)
        train(model, loss_fn, data, optimizer)
        assert monitor.rows[0]["margin"] > 0
    else:
        optimizer = effsharp.optim.GaussNewton(model, loss_fn)
        first, *_, last = (optimizer.step(*data).item() for _ in range(6))
        assert last < first


@on_stand_in("second")
def test_a_label_out_of_range_is_named():
    model, (x, y) = problem(depth=1)
    with pytest.raises(IndexError, match="target of cross_entropy is out of range"):
        effsharp.sharpness(model, LOSS, (x, y + 1))
