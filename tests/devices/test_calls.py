"""Every public call on a stand-in accelerator, against the CPU's result."""

import ast
import contextlib
import copy
import io
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from pytest import approx
from support.problems import cut, train
from support.stand_in.process import on_stand_in, state
from torch import nn
from torch.autograd.function import Function, once_differentiable
from torch.nn.utils.rnn import pack_padded_sequence
from torch.utils.data import DataLoader, TensorDataset

import effsharp
from effsharp import optim
from effsharp.curvature.preconditioners.choice import NAMES

LOSS = nn.CrossEntropyLoss()
WAYS = ["placed", "data on the CPU", "default device", "no float64"]


def problem(*extra):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(3, 5), nn.LayerNorm(5), nn.Tanh(), *extra, nn.Linear(5, 3))
    x = torch.randn(24, 3)
    return model, (x, x.argmax(1))


def both(way, work, *extra):
    """`work(model, data)` on the CPU, and on the device."""
    model, data = problem(*extra)
    expected = work(copy.deepcopy(model), data)
    state().refuse_float64 = "no float64" in way
    model, data = model.to("second"), data if "CPU" in way else tuple(t.to("second") for t in data)
    torch.set_default_device("second" if way == "default device" else None)
    found = work(model, data)
    torch.set_default_device(None)
    return found, expected


def on_model(model, data):
    return tuple(t.to(next(model.parameters()).device) for t in data)


def own_loss(output, target):
    return LOSS(output, target) * len(target)


def stepped(model, data, kind=torch.optim.AdamW):
    train(model, LOSS, on_model(model, data), optimizer := kind(model.parameters(), 0.01), 2)
    return optimizer


def numbers(result):
    values = result.values() if isinstance(result, dict) else vars(result).values()
    return [value for value in values if isinstance(value, float)]


def spectrum(model, data, name):
    operator = effsharp.Curvature(model, LOSS, cut(data, 20, 4), preconditioner=name, damping=0.1)
    ones = torch.ones(operator.shape[0], device="cpu")
    return [
        *(top.value for top in (*operator.largest(2), *operator.smallest())),
        *(operator.trace().value, *operator.density(1, 3).nodes),
        *((operator @ ones).norm().item(), operator.to_scipy().rmatvec(ones.numpy()).max()),
    ]


def by_name(name):
    return lambda m, d: [effsharp.effective_sharpness(m, LOSS, d, name, 0.1).value]


def warm(model, data):
    start = effsharp.effective_sharpness(model, LOSS, data, damping=0.2).vector
    return [effsharp.effective_sharpness(model, LOSS, data, damping=0.1, start=start).value]


def row(model, data):
    found = effsharp.stability(model, LOSS, data, stepped(model, data), 4, clip=0.1)
    return [found[name] for name in ("loss", "max_stable_lr", "s_eff", "noise", "clip_factor")]


def monitored(model, data, **options):
    optimizer = torch.optim.AdamW(model.parameters(), 0.01)
    monitor = effsharp.Monitor(model, own_loss, cut(data, 16, 8), optimizer, 2, **options)
    train(model, own_loss, on_model(model, data), optimizer, 3)
    names = "loss", "max_stable_lr", "blind_loss", "sharpness", "s_eff", "noise", "step_ratio"
    return [*(row[name] for row in monitor.rows for name in names), *monitor.layers().share]


def found_rate(model, data):
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    advice = effsharp.find_lr(model, LOSS, data, optimizer, 4, 20, budget=60)
    return [advice.best, advice.baseline]


def sliced(model, data):
    other = {name: 0.5 * value.cpu() for name, value in model.state_dict().items()}
    found = (effsharp.landscape(model, LOSS, data, d, points=2) for d in ("random", other))
    return [value for each in found for value in (*each.losses.flat, *each.quadratic.flat)]


def reported(model, data):
    page = effsharp.report(model, LOSS, data, stepped(model, data))
    return [page.top[0].value, page.s_eff.value, page.trace.value, page.landscape.losses.max()]


def fitted(model, data):
    line = nn.Linear(3, 1).to(next(model.parameters()).device)
    found = optim.GaussNewton(line).fit(data[0], data[1][:, None].float())
    with pytest.warns(effsharp.ConvergenceWarning, match="max_steps"):
        held = optim.GaussNewton(model, LOSS).fit(*data, cut(data, 4, 20)[0], max_steps=4)
    return [found.loss, *found.standard_errors.tolist(), held.validation_loss]


CALLS = {
    "landscape": sliced,
    "report": reported,
    "fit": fitted,
    "sharpness": lambda m, d: numbers(effsharp.sharpness(m, own_loss, cut(d, 9, 15), spread=2))[
        ::2
    ],
    "differences": lambda m, d: [effsharp.sharpness(m, LOSS, d, derivatives="differences").value],
    **{name: by_name(name) for name in NAMES},
    "a solve": by_name(lambda v: v / 2),
    "an optimizer": lambda m, d: by_name(stepped(m, d, torch.optim.Adafactor))(m, d),
    "a start": warm,
    "spectrum": lambda m, d: spectrum(m, d, None),
    "spectrum under F": lambda m, d: spectrum(m, d, "empirical_fisher"),
    "spectrum under K-FAC": lambda m, d: spectrum(m, d, "kfac"),
    "bounds": lambda m, d: numbers(effsharp.stability_bounds(m, LOSS, d, damping=0.1))[:7],
    "dense": lambda m, d: numbers(
        effsharp.spectral_bounds(effsharp.dense_curvature(m, LOSS, d), 1)
    ),
    "suggest_damping": lambda m, d: [effsharp.suggest_damping(m, LOSS, d, 0.1)],
    "stability": row,
    "Monitor": lambda m, d: monitored(m, d, batch_size=4),
    "Monitor without eigenvalues": lambda m, d: monitored(m, d, eigenvalues=False),
    "rehearse": lambda m, d: [effsharp.rehearse(m, LOSS, d, stepped(m, d), 4, steps=3)],
    "find_lr": found_rate,
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", CALLS)
@on_stand_in("second")
def test_a_call_gives_the_cpus_result(name, way):
    found, expected = both(way, CALLS[name])
    assert np.isfinite(expected).any()
    assert found == approx(expected, rel=3e-3, abs=1e-5, nan_ok=True)


@pytest.mark.parametrize("way", WAYS)
@on_stand_in("second")
def test_conjugate_gradients(way):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("effsharp.curvature.preconditioners.choice.MAX_EXACT_RANK", 0)
        found, expected = both(way, by_name("gauss_newton"))
    assert found == approx(expected, rel=1e-3)


OPTIMIZERS = {
    "SPGD": lambda m: optim.SPGD(m.parameters(), 0.1, 0.1),
    "NaturalGradient": lambda m: optim.NaturalGradient(m, LOSS, 0.1, 0.1, clip=1.0),
    "true Fisher": lambda m: optim.NaturalGradient(m, LOSS, 0.1, 0.1, "gauss_newton"),
    "diagonal": lambda m: optim.NaturalGradient(m, own_loss, 0.01, 0.1, "diagonal_fisher"),
    "blocks": lambda m: optim.NaturalGradient(m, LOSS, 0.1, 0.1, "block_fisher"),
    "KFAC": lambda m: optim.KFAC(m, LOSS, 0.1, 0.1, 2, 0.5, 0.01, 1.0, seed=0),
    "SGN": lambda m: optim.SGN(m, 0.5, radius=0.2, loss_fn=nn.CrossEntropyLoss(reduction="sum")),
    "sketch": lambda m: optim.SGN(m, 0.5, loss_fn=own_loss, form="sketch", sketch_size=4),
    "GaussNewton": lambda m: optim.GaussNewton(m, LOSS),
    "low rank": lambda m: optim.GaussNewton(m, LOSS, form="low_rank", rank=4),
}


def optimized(name, model, data, context=contextlib.nullcontext):
    """The losses of three steps with a resume between, and S_eff under the last one's P."""
    losses, optimizer = [], OPTIMIZERS[name](model)
    for index, batch in enumerate(cut(data := on_model(model, data), 8, 8, 8)):
        if index == 2:
            torch.save(optimizer.state_dict(), file := io.BytesIO())
            (optimizer := OPTIMIZERS[name](model)).load_state_dict(
                torch.load(io.BytesIO(file.getvalue()))
            )
        if name == "SPGD":
            train(model, LOSS, batch, optimizer)
        else:
            with context():
                losses.append(optimizer.step(*batch).item())
    top = effsharp.effective_sharpness(model, LOSS, data, optimizer, tol=1e-3).value
    return [*losses, LOSS(model(data[0]), data[1]).item(), top]


@pytest.mark.parametrize("way", ["placed", "default device", "no float64"])
@pytest.mark.parametrize("name", OPTIMIZERS)
@on_stand_in("second")
def test_an_optimizer_takes_the_cpus_steps(name, way):
    found, expected = both(way, lambda model, data: optimized(name, model, data))
    assert found == approx(expected, rel=3e-3)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("name", OPTIMIZERS)
@on_stand_in("cuda")
def test_an_optimizer_under_autocast(name, dtype):
    model, data = problem()
    expected = optimized(name, copy.deepcopy(model), data)
    found = optimized(
        name, model.cuda(), data, lambda: torch.autocast("cuda", getattr(torch, dtype))
    )
    assert found == approx(expected, rel=0.1 if name == "KFAC" else 3e-3)


class Opaque(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.sin()

    @staticmethod
    @once_differentiable
    def backward(ctx, slope):
        return slope * ctx.saved_tensors[0].cos()


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.mark.parametrize("way", WAYS)
@on_stand_in("second")
def test_a_missing_second_derivative_is_found(way):
    def top(model, data):
        with pytest.warns(UserWarning, match="finite differences in torch.float64"):
            return effsharp.effective_sharpness(model, LOSS, data, damping=0.1).value

    found, expected = both(way, top, Apply(Opaque.apply))
    assert found == approx(expected, rel=1e-3)


@pytest.mark.parametrize("name", ["sharpness", "Monitor", "stability", "rehearse"])
@on_stand_in("second")
def test_dropout_is_frozen_and_the_devices_stream_is_given_back(name):
    model, data = problem(nn.Dropout(0.3))
    model, data = model.to("second"), tuple(t.to("second") for t in data)
    optimizer, results = stepped(model, data), []
    calls = {
        "sharpness": lambda: effsharp.sharpness(model, LOSS, cut(data, 20, 4)).value,
        "stability": lambda: effsharp.stability(model, LOSS, data, optimizer, 4)["max_stable_lr"],
        "rehearse": lambda: effsharp.rehearse(model, LOSS, data, optimizer, 4, steps=2),
    }
    for seed in range(2):
        torch.manual_seed(seed * (name != "Monitor"))
        if name == "Monitor":
            optimizer = torch.optim.SGD((twin := copy.deepcopy(model)).parameters(), 0.1)
            with (
                effsharp.Monitor(twin, LOSS, data, optimizer, 1)
                if seed
                else contextlib.nullcontext()
            ):
                train(twin, LOSS, data, optimizer, 3)
            results.append(twin[0].weight.sum().item())
        else:
            before = state().rng.get_state()
            results.append(calls[name]())
            assert torch.equal(state().rng.get_state(), before)
    assert results[0] == results[1]


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.rnn = nn.BatchNorm1d(4), nn.LSTM(2, 3, batch_first=True)

    def forward(self, x, lengths):
        with torch.autocast(x.device.type, torch.bfloat16), torch.backends.cudnn.flags(True):
            return self.rnn(pack_padded_sequence(self.norm(x), lengths, True, False))[1][0][0]


@on_stand_in("cuda")
def test_cudas_own_operations_autocast_and_lengths_that_stay_on_the_cpu():
    model, x, y = Recurrent(), torch.randn(6, 4, 2), torch.arange(6) % 3
    lengths = torch.tensor([4, 2, 3, 1, 4, 2])
    expected = effsharp.sharpness(model, LOSS, ((x, lengths), y)).value
    with torch.backends.cudnn.flags(False):  # the stand-in has no cuDNN
        model.cuda()
    found = effsharp.sharpness(model, LOSS, ((x.cuda(), lengths), y))
    assert found.value == approx(expected, rel=1e-3)
    assert torch.backends.cudnn.enabled


@on_stand_in("second")
def test_a_loader_on_the_cpu():
    def top(model, data):
        loader = DataLoader(TensorDataset(data[0].double(), data[1]), 7, shuffle=True)
        model = model.double() if next(model.parameters()).is_cpu else model
        return effsharp.sharpness(model, LOSS, loader).value

    found, expected = both("no float64, data on the CPU", top)
    assert found == approx(expected, rel=1e-3)


def test_the_library_names_the_device_of_every_tensor_that_it_makes():
    """Otherwise `torch.set_default_device` would decide."""
    makers = r"torch\.(tensor|zeros|ones|empty|full|eye|arange|linspace|rand(n|int|perm)?)"
    unnamed = [
        f"{path.name}:{node.lineno}"
        for package in ("curvature", "monitoring", "optim")
        for path in (Path(effsharp.__file__).parent / package).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call)
        and re.fullmatch(makers, ast.unparse(node.func))
        and not {"device", "out"} & {keyword.arg for keyword in node.keywords}
    ]
    assert unnamed == []
