"""The parts that the extensions add to runs."""

import pytest
import torch
from support.specs import linear_spec, run

from effsharp.errors import InputError
from effsharp.experiments.loop.training import prepare
from effsharp.experiments.specs.spec import RunSpec


def prepared(**data):
    spec = linear_spec(samples=4000)
    return prepare(RunSpec.from_dict(spec | {"data": spec["data"] | data}))


@pytest.mark.parametrize("change", [{"noise": 0.5}, {"nonlinearity": 0.5}])
def test_harder_labels_add_only_what_no_linear_map_explains(change):
    plain, harder = prepared(), prepared(held_out=10, **change)
    assert all(
        map(torch.equal, plain.learner.model.parameters(), harder.learner.model.parameters())
    )
    x, y = harder.dataset.train
    added = y - plain.dataset.train[1]
    assert added.std().item() == pytest.approx(0.5, rel=0.1)
    assert torch.linalg.lstsq(x, added).solution.abs().max() < 0.06


def test_the_splits_of_the_digits_share_out_every_image():
    digits = {"data": {"name": "digits", "samples": 200}, "loss": "cross_entropy"}
    splits = prepare(RunSpec.from_dict(linear_spec(**digits))).dataset.splits()
    assert [len(x) for x, _ in splits.values()] == [200, 799, 798]
    assert len(torch.cat([x for x, _ in splits.values()]).unique(dim=0)) == 1797


@pytest.mark.parametrize(
    ("algorithm", "lr"), [("shampoo", 0.03), ("soap", 0.03), ("sophia", 1), ("adahessian", 0.3)]
)
def test_each_library_optimizer_trains_and_may_diverge(algorithm, lr):
    optimizer = {"name": "second_order", "algorithm": algorithm}
    losses = run(optimizer={**optimizer, "lr": lr}, steps=40).records["training"]["loss"]
    assert losses[-1] < losses[0] / 3
    assert run(optimizer={**optimizer, "lr": 1e100}, steps=40).status == "diverged"


def test_bounds_can_take_the_optimizers_damping():
    probes = {"bounds": {"damping": "optimizer"}}
    spgd = {"name": "spgd", "lr": 0.1, "damping": 0.25}
    assert run(optimizer=spgd, probes=probes).records["bounds"]["mu_min"] == [0.25]
    with pytest.raises(InputError, match="gd has no damping"):
        run(probes=probes)
