import contextlib
import copy
import gc
import random
import weakref

import numpy as np
import pytest
import torch
from support.oracle import flat
from support.precision import TF32_SWITCHES, precisions, reduced_precision
from support.problems import cut
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import effsharp

CALLS = {
    "sharpness": effsharp.sharpness,
    "spread": lambda *p: effsharp.sharpness(*p, spread=2),
    "empirical_fisher": effsharp.effective_sharpness,
    "gauss_newton": lambda *p: effsharp.effective_sharpness(*p, "gauss_newton"),
    "kfac": lambda *p: effsharp.effective_sharpness(*p, "kfac"),
    "bounds": effsharp.stability_bounds,
    "dense": lambda *p: effsharp.dense_curvature(*p).hessian,
    "density": lambda *p: effsharp.Curvature(*p).density(1, 4),
    "trace": lambda *p: effsharp.Curvature(*p).trace(),
}


def problem(batch_statistics=False):
    torch.manual_seed(0)
    layers = nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Tanh(), nn.Dropout(0.2), nn.Linear(4, 3)
    model = nn.Sequential(*layers)
    model[1].train(batch_statistics)
    model[0].weight.grad = torch.ones(4, 3)
    return model, nn.CrossEntropyLoss(), (torch.randn(12, 3), torch.randint(3, (12,)))


def snapshot(model):
    tensors = [*model.parameters(), *model.buffers()]
    return {
        "tensors": [(id(t), t.data_ptr(), t._version, t.dtype, t.tolist()) for t in tensors],
        "attributes": [(t.requires_grad, dict(vars(t))) for t in tensors],
        "gradients": [p.grad is None or p.grad.tolist() for p in model.parameters()],
        "modules": [
            {k: len(v) if isinstance(v, dict) else copy.copy(v) for k, v in vars(m).items()}
            for m in model.modules()
        ],
        "torch": torch.get_rng_state().tolist(),
        "python": random.getstate(),
        "numpy": [np.asarray(x).tolist() for x in np.random.get_state()],  # noqa: NPY002
        "switches": (torch.is_grad_enabled(), torch.backends.cuda.flash_sdp_enabled()),
    }


@pytest.mark.parametrize("name", CALLS)
def test_nothing_changes(name):
    model, loss_fn, data = problem(batch_statistics=name not in ("empirical_fisher", "bounds"))
    before = snapshot(model)
    CALLS[name](model, loss_fn, data)
    assert snapshot(model) == before


@pytest.mark.parametrize("failure", [RuntimeError, KeyboardInterrupt])
@pytest.mark.parametrize("name", CALLS)
def test_nothing_changes_after_an_exception(name, failure):
    model, loss_fn, (x, y) = problem()
    generator = torch.Generator()
    loader = DataLoader(TensorDataset(x.half(), y), 4, shuffle=True, generator=generator)
    losses = []

    def failing(output, target):
        losses.append(loss_fn(output, target))
        if len(losses) >= 2:
            raise failure
        return losses[-1]

    before, state = snapshot(model.half()), generator.get_state()
    with pytest.raises(failure):
        CALLS[name](model, failing, loader)
    assert snapshot(model) == before
    assert torch.equal(generator.get_state(), state)


@pytest.mark.parametrize("name", ["sharpness", "dense"])
def test_a_graph_of_the_callers_survives(name):
    gradients = []
    for measure in (False, True):
        model, loss_fn, (x, y) = problem(batch_statistics=True)
        loss = loss_fn(model(x), y)
        if measure:
            CALLS[name](model, loss_fn, (x, y))
        loss.backward()
        gradients.append(flat(p.grad for p in model.parameters()))
    assert torch.equal(*gradients)


def test_an_embedding_that_rescales_itself_keeps_its_weights():
    model = nn.Embedding(5, 3, max_norm=0.1)
    before, data = model.weight.clone(), cut((torch.arange(5), torch.ones(5, 3)), 3, 2)
    assert effsharp.sharpness(model, nn.MSELoss(), data).value == pytest.approx(2 / 15)
    assert torch.equal(model.weight, before)


@contextlib.contextmanager
def no_cycle_collection():
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("name", CALLS)
def test_graphs_are_freed_at_once(name, streamed):
    model, loss_fn, data = problem()
    data = cut(data, 6, 6) if streamed else data
    CALLS[name](model, loss_fn, data)  # torch's lazy imports keep the frames that caused them
    outputs = []
    model.register_forward_hook(lambda module, inputs, output: outputs.append(weakref.ref(output)))
    with no_cycle_collection():
        result = CALLS[name](model, loss_fn, data)
        assert outputs
        assert [reference() for reference in outputs] == [None] * len(outputs), result


@pytest.mark.parametrize("way", TF32_SWITCHES)
@pytest.mark.parametrize("name", CALLS)
def test_tf32_is_off_during_a_measurement_and_on_again_after_it(name, way):
    model, loss_fn, data = problem()
    seen = set()
    model[0].weight.register_hook(lambda _: seen.update(precisions()))
    model.register_forward_hook(lambda *_: seen.update(precisions()))
    with reduced_precision(way):
        before = precisions()
        CALLS[name](model, loss_fn, data)
        assert precisions() == before
    assert before[0] == "tf32"
    assert "ieee" in seen
    assert "tf32" not in seen
