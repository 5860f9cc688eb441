"""The objective is the loss on all the data as one batch, in whatever form the data comes."""

import functools
import random
import weakref
from collections import namedtuple
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from pytest import approx
from support.oracle import Oracle, flat, jacobian
from support.problems import classifier, cut, regressor
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset

from effsharp import Curvature, dense_curvature, effective_sharpness, sharpness

WEIGHT = torch.tensor([0.2, 1.0, 3.0]).double()
MATRICES = ("hessian", "gauss_newton", "empirical_fisher")


def assert_same_curvature(found, expected, scale=1):
    for name in MATRICES:
        torch.testing.assert_close(
            getattr(found, name), scale * torch.as_tensor(getattr(expected, name))
        )


@pytest.mark.parametrize("name", [None, "empirical_fisher", "gauss_newton", "diagonal_fisher"])
@pytest.mark.parametrize("hidden", [2, 16])
def test_uneven_batches_give_the_value_of_one_batch(name, hidden):
    model, loss_fn, data = classifier(34, hidden=hidden)
    expected = effective_sharpness(model, loss_fn, data, name, tol=1e-9).value
    batches = cut(data, 32, 0, 2)
    for form in (
        batches,
        tuple(cut(data, 32, 2)),
        iter(batches),
        DataLoader(TensorDataset(*data), 32),
    ):
        found = effective_sharpness(model, loss_fn, form, name, tol=1e-9)
        assert (found.value, found.samples) == (approx(expected, rel=1e-9), 34)


@pytest.mark.parametrize(
    "loss_fn",
    [
        nn.CrossEntropyLoss(WEIGHT, ignore_index=1),
        functools.partial(functional.cross_entropy, weight=WEIGHT, ignore_index=1),
    ],
    ids=["module", "partial"],
)
def test_class_weights_and_ignored_targets_across_uneven_batches(loss_fn):
    model, _, (x, y) = classifier()
    y[:2] = 1  # the whole of the first batch

    def shares(output, y):
        each = functional.cross_entropy(output, y, WEIGHT, ignore_index=1, reduction="none")
        return each * len(y) / WEIGHT[y[y != 1]].sum()

    oracle = Oracle(model, loss_fn, (x, y), shares)
    batches = cut((x, y), 2, 7, 3)
    assert_same_curvature(dense_curvature(model, loss_fn, batches), oracle)
    expected = oracle.eigenvalues(oracle.damped("empirical_fisher", 1e-3))[-1]
    assert effective_sharpness(model, loss_fn, batches).value == approx(expected, rel=1e-4)


def test_class_probabilities_as_targets():
    model, _, (x, _) = classifier()
    problem = model, nn.CrossEntropyLoss(WEIGHT), (x, torch.rand(12, 3).double().softmax(1))
    found = dense_curvature(*problem[:2], cut(problem[2], 9, 3))
    assert_same_curvature(found, Oracle(*problem))


def test_sequences_of_different_lengths_are_averaged_over_elements():
    model, loss_fn, (x, y) = regressor()
    batches = [
        (x[:2].view(2, 1, 3), y[:2].view(2, 1, 2)),
        (x[2:].view(2, 5, 3), y[2:].view(2, 5, 2)),
    ]
    expected = Oracle(model, loss_fn, (x, y)).eigenvalues()[-1]
    assert sharpness(model, loss_fn, batches).value == approx(expected, rel=1e-4)


def test_a_summed_loss_scales_every_matrix_alike():
    model, loss_fn, data = classifier()
    mean, summed = Oracle(model, loss_fn, data), nn.CrossEntropyLoss(reduction="sum")
    assert_same_curvature(dense_curvature(model, summed, cut(data, 10, 2)), mean, 12)
    custom = dense_curvature(model, lambda o, y: summed(o, y), cut(data, 10, 2), reduction="sum")
    assert_same_curvature(custom, mean, 12)


def test_a_custom_loss_may_state_its_denominator():
    model, _, data = classifier()
    builtin = nn.CrossEntropyLoss(ignore_index=0)
    found = dense_curvature(
        model, lambda o, y: builtin(o, y), cut(data, 3, 9), reduction=lambda y: (y != 0).sum()
    )
    assert_same_curvature(found, dense_curvature(model, builtin, data))


def test_a_penalty_counts_in_the_hessian_and_in_each_share_but_not_in_g():
    model, loss_fn, data = classifier()
    bare, weights = Oracle(model, loss_fn, data), flat(model.parameters()).numpy()
    parameters = list(model.parameters())

    def penalised(output, y):
        return loss_fn(output, y) + 0.15 * sum(p.square().sum() for p in parameters)

    shares = functional.cross_entropy(model(data[0]), data[1], reduction="none")
    rows = jacobian(shares, parameters).numpy() + 0.3 * weights
    expected = SimpleNamespace(
        hessian=bare.hessian + 0.3 * np.eye(31),
        gauss_newton=bare.gauss_newton,
        empirical_fisher=rows.T @ rows / 12,
    )
    assert_same_curvature(dense_curvature(model, penalised, cut(data, 9, 3)), expected)
    ratio = np.linalg.solve(expected.empirical_fisher + 1e-3 * np.eye(31), expected.hessian)
    found = effective_sharpness(model, penalised, cut(data, 9, 3))
    assert found.value == approx(np.linalg.eigvals(ratio).real.max(), rel=1e-4)


def test_g_does_not_depend_on_where_the_link_function_is():
    model, loss_fn, (x, y) = classifier()
    found = dense_curvature(nn.Sequential(model, nn.LogSoftmax(1)), nn.NLLLoss(), (x, y))
    assert_same_curvature(found, Oracle(model, loss_fn, (x, y)))
    data = x, functional.one_hot(y).double()
    found = dense_curvature(nn.Sequential(model, nn.Sigmoid()), nn.BCELoss(), data)
    assert_same_curvature(found, Oracle(model, nn.BCEWithLogitsLoss(), data))


def test_a_loss_that_couples_examples_still_has_its_g():
    model, _, data = regressor()
    problem = model, lambda output, y: (output - y).mean(0).square().sum(), data
    oracle = Oracle(*problem)
    expected = oracle.eigenvalues(oracle.damped("gauss_newton", 1e-2))[-1]
    assert effective_sharpness(*problem, "gauss_newton", 1e-2).value == approx(expected, rel=1e-4)


@dataclass(frozen=True, slots=True)
class Output:
    logits: torch.Tensor
    hidden: torch.Tensor


class Keywords(nn.Module):
    def __init__(self, network, wrap):
        super().__init__()
        self.network, self.wrap = network, wrap

    def forward(self, features, mask):
        hidden = self.network[:2](features * mask)
        return self.wrap(logits=self.network[2](hidden), hidden=hidden)


@pytest.mark.parametrize(
    "wrap", [Output, SimpleNamespace, namedtuple("Pair", "logits hidden"), dict]
)
def test_dict_batches_and_output_objects(wrap):
    network, loss_fn, (x, y) = classifier()
    oracle, model = Oracle(network, loss_fn, (x, y)), Keywords(network, wrap)

    def from_object(output, labels):
        return loss_fn(output["logits"] if wrap is dict else output.logits, labels)

    def as_dict(x, y):
        return {"features": x, "mask": torch.ones_like(x), "labels": y}

    forms = as_dict(x, y), [as_dict(*b) for b in cut((x, y), 9, 3)], ((x, torch.ones_like(x)), y)
    for data in forms:
        assert_same_curvature(dense_curvature(model, from_object, data), oracle)
    if wrap is not dict:
        assert_same_curvature(dense_curvature(model, loss_fn, forms[0]), oracle)


class OwnLoss(nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, batch):
        return functional.cross_entropy(self.network(batch["x"]), batch["labels"])


def test_a_loss_computed_inside_the_model_has_a_hessian_but_no_fisher():
    network, loss_fn, (x, y) = classifier()
    problem = OwnLoss(network), lambda loss, _: loss, {"x": x, "labels": y}
    assert sharpness(*problem).value == approx(sharpness(network, loss_fn, (x, y)).value)
    for name in ("empirical_fisher", "gauss_newton"):
        with pytest.raises(ValueError, match="computed inside the model"):
            effective_sharpness(*problem, name)


class Augmented(TensorDataset):
    def __getitem__(self, index):
        x, y = super().__getitem__(index)
        return x + torch.randn(3) + random.random() + np.random.rand(), y  # noqa: NPY002


@pytest.mark.parametrize("own_generator", [False, True])
def test_shuffling_augmentation_and_dropout_are_frozen(own_generator):
    network, loss_fn, data = classifier()
    model = nn.Sequential(*network[:2], nn.Dropout(0.3), network[2])
    generator = torch.Generator() if own_generator else None
    loader = DataLoader(Augmented(*data), 5, shuffle=True, generator=generator)
    oracle = dense_curvature(model, loss_fn, loader)
    ratio = torch.linalg.solve(
        oracle.empirical_fisher + 1e-3 * torch.eye(31).double(), oracle.hessian
    )
    found = effective_sharpness(model, loss_fn, loader, tol=1e-8)
    assert found.value == approx(torch.linalg.eigvals(ratio).real.max().item(), rel=1e-8)
    assert found.value != approx(
        effective_sharpness(model, loss_fn, loader, seed=1).value, rel=1e-3
    )


def test_randomly_masked_targets_do_not_depend_on_the_models_own_draws():
    model, loss_fn, data = classifier(40)

    class Masked:
        def __iter__(self):
            return ((x, y.masked_fill(torch.rand(10) < 0.5, -100)) for x, y in cut(data, *[10] * 4))

    def draw(*_):
        torch.rand(3)

    expected = sharpness(model, loss_fn, Masked())
    model.register_forward_hook(draw)
    assert sharpness(model, loss_fn, Masked()) == expected


def test_data_that_cannot_be_frozen_is_named_as_the_cause():
    model, loss_fn, data = classifier()
    noise = np.random.default_rng(0)

    class Noisy:
        def __iter__(self):
            return ((x + noise.normal(), y) for x, y in cut(data, 6, 6))

    with pytest.raises(ValueError, match=r"augmentation.*list\(data\)"):
        sharpness(model, loss_fn, Noisy())
    assert sharpness(model, loss_fn, list(Noisy())).converged


def test_streaming_holds_a_bounded_number_of_batches():
    model, loss_fn, data = classifier()
    outputs, alive = [], []

    def count(module, inputs, output):
        alive.append(sum(reference() is not None for reference in outputs))
        outputs.append(weakref.ref(output))

    model.register_forward_hook(count)
    Curvature(model, loss_fn, cut(data, *[1] * 12)) @ torch.ones(31)
    assert alive == [0] * 24  # the census, and the product
