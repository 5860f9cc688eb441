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
    is_part = algorithm in ("shampoo", "soap")
    optimizer = {"name": algorithm} if is_part else {"name": "second_order", "algorithm": algorithm}
    losses = run(optimizer={**optimizer, "lr": lr}, steps=40).records["training"]["loss"]
    assert losses[-1] < losses[0] / 3
    assert run(optimizer={**optimizer, "lr": 1e100}, steps=40).status == "diverged"


def test_bounds_can_take_the_optimizers_damping():
    probes = {"bounds": {"damping": "optimizer"}}
    spgd = {"name": "spgd", "lr": 0.1, "damping": 0.25}
    assert run(optimizer=spgd, probes=probes).records["bounds"]["mu_min"] == [0.25]
    with pytest.raises(InputError, match="gd has no damping"):
        run(probes=probes)


def test_a_full_batch_branch_and_the_rule_find_the_threshold_of_a_quadratic():
    probes = {"branch": {"tol": 0.01}, "stability": {}}
    result = run(depth=1, probes=probes)
    x, _ = prepare(RunSpec.from_dict(linear_spec(depth=1))).dataset.train
    top = torch.linalg.eigvalsh(2 * x.T @ x / len(x))[-1].item()
    assert result.records["stability"]["s_eff"] == pytest.approx([top], rel=1e-3)
    assert result.records["stability"]["threshold"] == pytest.approx([20])
    assert result.records["branch"]["observed_lr"] == pytest.approx([2 / top], rel=0.03)
    assert result.records["training"]["loss"] == run(depth=1).records["training"]["loss"]


def test_a_branch_refuses_a_step_that_it_would_not_repeat():
    decayed = {"name": "spgd", "lr": 0.1, "damping": 0.25, "weight_decay": 0.1}
    with pytest.raises(InputError, match="would miss the weight decay"):
        run(optimizer=decayed, probes={"branch": {}})
    with pytest.raises(InputError, match="has stepped"):
        run(probes={"branch": {"at": [0]}})
    assert run(probes={"branch": {"every": 3, "steps": 2}}).records["branch"]["step"] == [3, 6]
