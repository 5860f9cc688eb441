"""Each architecture against dense matrices, on the fast path and off it."""

import numpy as np
import pytest
import torch
from pytest import approx
from support.oracle import Oracle
from support.problems import classifier
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from effsharp import dense_curvature, effective_sharpness, sharpness
from effsharp.curvature.preconditioners import per_example
from effsharp.optim import NaturalGradient


class Net(nn.Module):
    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.function(self, x)


def two_layers(function, **more):
    return Net(function, a=nn.Linear(3, 3), b=nn.Linear(3, 3), **more)


def plain(net, x):
    return net.b(net.a(x).tanh())


def tied_layers():
    net = two_layers(plain)
    net.b.weight = net.a.weight
    return net


def frozen():
    net = two_layers(plain)
    net.a.weight.requires_grad_(False)
    net.b.bias.requires_grad_(False)
    return net


def tied_embedding():
    net = Net(lambda n, x: n.b(n.a(x).tanh().mean(1)), a=nn.Embedding(3, 4), b=nn.Linear(4, 3))
    net.b.weight = net.a.weight
    return net


def convolutional():
    norm = nn.BatchNorm2d(2)
    norm.running_mean.normal_()
    layers = nn.Conv2d(1, 2, 2), norm, nn.ReLU(inplace=True), nn.Flatten(), nn.Linear(8, 3)
    return nn.Sequential(*layers).eval()


def attention():
    layer = nn.TransformerEncoderLayer(4, 2, 3, dropout=0.0, activation="gelu", batch_first=True)
    return Net(lambda n, x: n.b(n.a(x).mean(1)), a=layer, b=nn.Linear(4, 3)).eval()


def vectors():
    return torch.randn(6, 3)


def tokens():
    return torch.randint(3, (6, 4))


# name: model, inputs, and whether per-example gradients come from one backward pass
CASES = {
    "unused layer": (lambda: two_layers(plain, c=nn.Linear(2, 2)), vectors, True),
    "tied layers": (tied_layers, vectors, True),
    "layer called twice": (lambda: two_layers(lambda n, x: plain(n, n.a(x).tanh())), vectors, True),
    "frozen parameters": (frozen, vectors, True),
    "in-place residual": (
        lambda: two_layers(lambda n, x: n.b(n.a(x).add_(x).sin())),
        vectors,
        True,
    ),
    "tied embedding": (tied_embedding, tokens, True),
    "convolution": (convolutional, lambda: torch.randn(6, 1, 3, 3), True),
    "layer norm": (
        lambda: two_layers(lambda n, x: n.b(n.c(n.a(x))), c=nn.LayerNorm(3)),
        vectors,
        True,
    ),
    "sequence output": (
        lambda: two_layers(lambda n, x: plain(n, x).transpose(1, 2)),
        lambda: torch.randn(6, 2, 3),
        True,
    ),
    "checkpointing": (
        lambda: two_layers(lambda n, x: checkpoint(plain, n, x, use_reentrant=False)),
        vectors,
        None,
    ),
    "weight used outside its layer": (
        lambda: two_layers(lambda n, x: functional.linear(plain(n, x), n.a.weight)),
        vectors,
        True,
    ),
    "examples reordered inside": (
        lambda: two_layers(lambda n, x: plain(n, x.flip(0)).flip(0)),
        vectors,
        False,
    ),
    "attention": (attention, lambda: torch.randn(6, 2, 4), False),
    "recurrent": (
        lambda: Net(lambda n, x: n.a(x)[0][:, -1], a=nn.LSTM(1, 3, batch_first=True)),
        lambda: torch.randn(6, 2, 1),
        False,
    ),
}


def build(name, dtype=torch.float64):
    torch.manual_seed(0)
    make_model, make_inputs, _ = CASES[name]
    model, x = make_model().to(dtype), make_inputs()
    x = x.to(dtype) if x.is_floating_point() else x
    return model, nn.CrossEntropyLoss(), (x, torch.randint(3, model(x)[:, 0].shape))


@pytest.mark.parametrize("name", CASES)
def test_curvature_matches_dense(name):
    problem = build(name)
    oracle, dense = Oracle(*problem), dense_curvature(*problem)
    for matrix in ("hessian", "gauss_newton", "empirical_fisher"):
        torch.testing.assert_close(getattr(dense, matrix).numpy(), getattr(oracle, matrix))
    for fisher in (None, "empirical_fisher", "gauss_newton", "diagonal_fisher"):
        expected = oracle.eigenvalues(fisher and oracle.damped(fisher, 1e-2))[-1]
        found = effective_sharpness(*problem, fisher, 1e-2, tol=1e-8)
        assert found.value == approx(expected, rel=1e-8), fisher


@pytest.mark.parametrize("name", CASES)
def test_float32_takes_the_fast_path_only_where_it_fits(name, monkeypatch):
    calls, general = [], per_example._one_by_one
    monkeypatch.setattr(per_example, "_one_by_one", lambda *a: calls.append(a) or general(*a))
    problem = build(name, torch.float32)
    oracle = Oracle(*problem)
    expected = oracle.eigenvalues(oracle.damped("empirical_fisher", 1e-3))[-1]
    assert effective_sharpness(*problem).value == approx(expected, rel=1e-4)
    assert CASES[name][2] in (None, not calls)


@pytest.mark.parametrize("name", ["convolution", "attention"])
def test_per_example_gradients_may_come_in_chunks(name, monkeypatch):
    problem = build(name)
    whole = effective_sharpness(*problem, tol=1e-9)
    monkeypatch.setattr("effsharp.curvature.preconditioners.per_example._CHUNK_BYTES", 500)
    assert effective_sharpness(*problem, tol=1e-9).value == approx(whole.value, rel=1e-9)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", ["convolution", "attention"])
def test_half_precision_weights_are_measured_in_float32(name, dtype):
    model, loss_fn, (x, y) = build(name, dtype)
    loss_fn(model(x), y).backward()
    oracle = Oracle(model, loss_fn, (x, y))
    expected = oracle.eigenvalues(oracle.damped("empirical_fisher", 1e-3))[-1]
    assert effective_sharpness(model, loss_fn, (x, y)).value == approx(expected, rel=1e-4)
    assert {t.dtype for p in model.parameters() for t in (p, p.grad)} == {dtype}
    loss_fn(model(x), y).backward()


def test_a_compiled_model_is_measured_eagerly():
    model, loss_fn, data = classifier()
    compiled = torch.compile(model, backend="aot_eager")
    loss_fn(compiled(data[0]), data[1]).backward()
    assert effective_sharpness(compiled, loss_fn, data) == effective_sharpness(model, loss_fn, data)


def test_sparse_embeddings():
    model, loss_fn, data = build("tied embedding")
    expected = sharpness(model, loss_fn, data)
    model.a.sparse = True
    assert sharpness(model, loss_fn, data) == expected
    assert model.a.sparse


def test_batch_norm_is_measured_in_the_mode_given():
    model, loss_fn, data = build("convolution")
    evaluation = sharpness(model, loss_fn, data).value
    oracle = Oracle(model.train(), loss_fn, data)
    assert sharpness(model, loss_fn, data).value == approx(oracle.eigenvalues()[-1], rel=1e-4)
    assert evaluation != approx(oracle.eigenvalues()[-1], rel=1e-2)
    expected = oracle.eigenvalues(oracle.damped("gauss_newton", 1e-3))[-1]
    found = effective_sharpness(model, loss_fn, data, "gauss_newton")
    assert found.value == approx(expected, rel=1e-4)


def test_training_mode_batch_norm_refuses_what_is_undefined():
    model, loss_fn, data = build("convolution")
    with pytest.raises(ValueError, match=r"batch norm.*one batch"):
        sharpness(model.train(), loss_fn, [data, data])
    with pytest.raises(ValueError, match=r"per-example gradients are undefined.*model\.eval"):
        effective_sharpness(model, loss_fn, data)


@pytest.mark.parametrize(
    "context", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")]
)
def test_the_callers_autograd_mode_does_not_matter(context):
    model, loss_fn, (x, y) = classifier()
    expected = effective_sharpness(model.float(), loss_fn, (x.float(), y))
    with context():
        assert effective_sharpness(model, loss_fn, (x.float(), y.clone())) == expected


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("margin", [8.0, 15.0, 33.0])
def test_a_confident_classifier_has_a_gauss_newton_matrix(dtype, margin):
    # Here the softmax's curvature is mostly rounding, which is neither coupling nor concavity.
    torch.manual_seed(0)
    y = torch.arange(12) % 3
    x = torch.eye(3, dtype=dtype)[y] + 0.01 * torch.randn(12, 3, dtype=dtype)
    model, loss_fn = nn.Linear(3, 3, bias=False, dtype=dtype), nn.CrossEntropyLoss()
    model.weight.data = margin * torch.eye(3, dtype=dtype)
    oracle = Oracle(model, loss_fn, (x, y))
    before = model.weight.detach().flatten().double().numpy().copy()
    NaturalGradient(model, loss_fn, 1.0, 1e-3, "gauss_newton").step(x, y)
    expected = before - np.linalg.solve(oracle.damped("gauss_newton", 1e-3), oracle.gradient)
    assert model.weight.detach().flatten().numpy() == approx(expected, abs=1e-3)
