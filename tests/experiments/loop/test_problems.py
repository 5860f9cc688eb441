"""Tokens, squared errors on labels, and built-in models on built-in data."""

from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits
from torch.nn import functional

from effsharp.errors import InputError
from effsharp.experiments.loop.execution import execute
from effsharp.experiments.loop.training import prepare
from effsharp.experiments.specs.config import read_config
from effsharp.pipeline.planning.plan import Plan

ROOT = Path(__file__).parents[3]
MODELS = """
from types import SimpleNamespace
import numpy as np
from torch import nn

def bigram(inputs, outputs):
    return nn.Sequential(nn.Embedding(outputs, 2), nn.Linear(2, outputs))

class Wrapped(nn.Sequential):
    def __init__(self, outputs):
        super().__init__(*bigram(0, outputs))
    def forward(self, x):
        return SimpleNamespace(logits=super().forward(x))

class ClassesSecond(Wrapped):
    def forward(self, x):
        return super().forward(x).logits.mT

def tokens():
    a = np.load("tokens.npz")
    return (a["x"], a["y"]), (a["x_test"], a["y_test"])
"""
pytestmark = pytest.mark.usefixtures("without_papers")
PAD = 4
X = np.array([[0, 1, 2], [3, 1, PAD], [2, PAD, PAD], [1, 1, 0]])
Y = np.array([[1, 2, 3], [1, 0, PAD], [0, PAD, PAD], [1, 0, 2]])
MLP = {"name": "mlp", "depth": 2, "width": 3, "activation": "gelu"}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EFFSHARP_DATA", str(tmp_path))
    Path("m.py").write_text(MODELS)
    np.savez("tokens.npz", x=X, y=Y, x_test=X[1:], y_test=Y[1:])
    images = np.random.default_rng(0).integers(256, size=(60, 32, 32, 3), dtype=np.uint8)
    labels = np.arange(60) * 7 // 2 % 10
    sets = {"x_train": images, "y_train": labels, "x_test": images[:20], "y_test": labels[:20]}
    np.savez("cifar10.npz", source="made up", **sets)
    return images, labels


def spec_of(data, model=MLP, loss="cross_entropy", **changes):
    study = {"data": data, "model": model, "loss": loss, "precision": "float64", "steps": 2}
    study |= {"methods": {"gd": {"lr": 0.1}}, "seeds": [0], "probes": []} | changes
    (spec,) = Plan({"experiments": {"mine": study}}).specs.values()
    return spec


def top_eigenvalue(model, loss_of):
    gradients = torch.autograd.grad(
        loss_of(model), parameters := [*model.parameters()], create_graph=True
    )
    rows = [
        torch.autograd.grad(g, parameters, retain_graph=True, materialize_grads=True)
        for g in torch.cat([g.flatten() for g in gradients])
    ]
    hessian = torch.stack([torch.cat([part.flatten() for part in row]) for row in rows])
    return torch.linalg.eigvalsh(hessian)[-1].item()


AT_START = {"sharpness": {"at": [0], "tol": 1e-9}, "accuracy": {"at": [0]}}


@pytest.mark.parametrize("data", ["tokens.npz", "m.py:tokens"])
@pytest.mark.parametrize("model", ["bigram", "Wrapped", "ClassesSecond"])
def test_each_token_that_is_not_ignored_counts_once(data, model):
    spec = spec_of(data, f"m.py:{model}", ignore_index=PAD, probes=AT_START)
    records, network = execute(spec).records, prepare(spec).learner.model
    table, weight, bias = network.parameters()
    x, y = torch.tensor(X[Y != PAD]), torch.tensor(Y[Y != PAD])
    scores = table[x] @ weight.T + bias
    loss = -scores.log_softmax(1)[range(len(y)), y].mean()
    assert records["training"]["loss"][0] == pytest.approx(loss.item(), rel=1e-12)
    assert records["sharpness"]["sharpness"][0] == pytest.approx(
        top_eigenvalue(network, lambda _: loss)
    )
    assert records["accuracy"]["accuracy"] == [(scores.argmax(1) == y)[3:].double().mean().item()]


@pytest.mark.parametrize(
    "method",
    [
        {"adamw": {"lr": 0.1}},
        {"gauss_newton": {}},
        {"kfac": {"lr": 0.1, "damping": 1}},
        {"ngd": {"lr": 0.1, "damping": 1, "fisher": "gauss_newton"}},
    ],
    ids=lambda method: next(iter(method)),
)
def test_a_language_model_trains_in_mini_batches(method):
    settings = {"methods": method, "batch_size": 2, "steps": 6, "ignore_index": PAD}
    probes = {"split_loss": {"at": [0, 6]}, "effective_sharpness": {}}
    records = execute(spec_of("tokens.npz", "m.py:bigram", probes=probes, **settings)).records
    assert records["split_loss"]["train"][1] < records["split_loss"]["train"][0]
    assert records["stability"]["noise"][0] > 0


@pytest.mark.parametrize(
    ("y", "changes", "message"),
    [
        (np.where(Y == PAD, -1, Y), {}, "set `ignore_index: -1`"),
        (np.where(X[:, :1] == 2, -100, Y), {}, "Every target of example 2 is ignored"),
        (Y, {"loss": "mse", "ignore_index": 0}, "ignore_index needs"),
        (Y, {"loss": "mse", "data": {"path": "t.npz", "classes": True}}, "use cross_entropy"),
        (Y, {"data": {"path": "t.npz", "standardize": True}}, "cannot be standardised"),
        (Y, {"model": MLP}, "cannot take inputs"),
    ],
)
def test_tokens_that_do_not_fit_are_refused(y, changes, message):
    np.savez("t.npz", x=X, y=y)
    with pytest.raises(InputError, match=message):
        prepare(spec_of(**{"data": "t.npz", "model": "m.py:bigram"} | changes))


@pytest.mark.parametrize(
    ("loss", "divisor"), [("half_squares_mean", 2 * 12), ("half_squares", 2), ("mse", 12 * 3)]
)
def test_squared_errors_take_labels_as_indicators(loss, divisor):
    data = {"name": "digits", "samples": 12, "keep_classes": [7, 2, 5], "balanced": True}
    spec = spec_of(data, MLP | {"width": 1}, loss, probes=AT_START)
    records, run = execute(spec).records, prepare(spec)
    (x, y), model = run.dataset.train, run.learner.model
    images, labels = load_digits(return_X_y=True)
    found = [labels[(images == 16 * row.numpy()).all(1)][0] for row in x]
    assert y.tolist() == [[label == kept for kept in (7, 2, 5)] for label in found]
    assert y.sum(0).tolist() == [4, 4, 4]
    hidden = model[0](x)
    value = (model[2](hidden * (1 + (hidden / 2**0.5).erf()) / 2) - y).square().sum() / divisor
    assert records["training"]["loss"][0] == pytest.approx(value.item(), rel=1e-12)
    assert records["sharpness"]["sharpness"][0] == pytest.approx(
        top_eigenvalue(model, lambda _: value)
    )
    x, y = run.dataset.test
    assert records["accuracy"]["accuracy"] == [y[range(len(y)), model(x).argmax(1)].mean().item()]


CIFAR = {"name": "cifar10", "samples": 6, "test_samples": 20}


def test_a_subset_of_cifar_is_the_first_of_each_class_standardised_by_channel(files):
    data = CIFAR | {"keep_classes": [3, 0], "balanced": True, "standardize": "channels"}
    dataset, (images, labels) = prepare(spec_of(data)).dataset, files
    rows = np.sort(np.concatenate([np.flatnonzero(labels == c)[:3] for c in (3, 0)]))
    mean, sd = images[rows].mean((0, 1, 2)), images[rows].std((0, 1, 2))
    tested = np.flatnonzero(np.isin(labels[:20], [3, 0]))
    for (x, y), chosen in ((dataset.train, rows), (dataset.test, tested)):
        assert np.allclose(x.permute(0, 2, 3, 1), (images[chosen] - mean) / sd, atol=1e-5)
        assert y.tolist() == (labels[chosen] == 0).tolist()
    assert dataset.augmentation.fill == pytest.approx(-mean / sd, rel=1e-5)
    with pytest.raises(InputError, match="samples is 20, and these classes of cifar10 give"):
        prepare(spec_of(data | {"samples": 20}))


def test_a_probe_sees_augmented_images_only_if_training_does():
    for batch_size in (None, 3):
        run = prepare(spec_of(CIFAR, batch_size=batch_size))
        originals = {image.numpy().tobytes() for image in run.dataset.train[0]}
        sampled = {image.numpy().tobytes() for image in run.batches.sample(0, 6)[0]}
        assert (sampled == originals) == (batch_size is None)


def test_a_file_has_classes_and_channels_too(files):
    images, labels = files
    np.savez("own.npz", x=(x := images.transpose(0, 3, 1, 2)), y=labels)
    data = {"path": "own.npz", "keep_classes": [3, 0], "standardize": "channels"}
    found, y = prepare(spec_of(data)).dataset.train
    x = x[kept := np.isin(labels, [3, 0])]
    moments = {"axis": (0, 2, 3), "keepdims": True}
    assert np.allclose(found, (x - x.mean(**moments)) / x.std(**moments))
    assert y.tolist() == (labels[kept] == 0).tolist()
    with pytest.raises(InputError, match="keep_classes: unknown class '11'"):
        spec_of(data | {"keep_classes": [3, 11]})


@pytest.mark.parametrize("data", [CIFAR, {"name": "digits", "samples": 6}])
@pytest.mark.parametrize("model", [MLP, {"name": "resnet18", "width": 1}])
def test_each_model_takes_each_set_of_images(data, model):
    run = prepare(spec_of(data, model, batch_size=3))
    x, y = run.batches.at(0)
    expected = functional.cross_entropy(scores := run.learner.model(x), y)
    assert scores.shape == (3, 10)
    assert run.learner.step(x, y) == expected


def test_the_examples_are_valid_and_cohens_is_short():
    for example in ("cohen.yaml", "characters/study.yaml"):
        Path("study.yaml").write_text(
            (ROOT / "examples" / example).read_text().replace("examples/", f"{ROOT}/examples/")
        )
        spec, *others = Plan(read_config("study.yaml")).specs.values()
    assert len((ROOT / "examples/cohen.yaml").read_text().splitlines()) < 25
    run = prepare(spec)
    losses = [run.learner.step(*run.batches.at(step)) for step in range(20)]
    assert len(others) == 5
    assert losses[-1] < losses[0]
