"""The probe's S_eff and threshold, and the solves that it shares."""

import pytest
import torch
from support.specs import linear_spec, run

from effsharp.curvature.solvers.lanczos import Lanczos
from effsharp.experiments.loop.training import prepare
from effsharp.experiments.specs.spec import RunSpec

SPGD = {"name": "spgd", "lr": 0.1, "damping": 0.05}
ADAM = {"name": "adam", "lr": 0.01}
AT = {"at": [3], "tol": 1e-8}


@pytest.mark.parametrize(
    ("optimizer", "beside", "solves"),
    [
        ({"name": "gd", "lr": 0.1}, AT, 1),
        (SPGD, AT, 1),
        (SPGD, None, 1),
        (SPGD, AT | {"tol": 1e-10}, 1),
        (SPGD, AT | {"tol": 0.1}, 2),
        (SPGD, AT | {"at": [2]}, 2),
        (SPGD, AT | {"samples": 8}, 2),
        (SPGD, AT | {"mode": "eval"}, 2),
        (ADAM, AT, 2),
        (ADAM, None, 2),
    ],
)
def test_only_the_same_eigenproblem_is_shared(optimizer, beside, solves, monkeypatch):
    s_eff, sharpness = (
        run(optimizer=optimizer, probes={name: AT}).records[name][column]
        for name, column in [("effective_sharpness", "s_eff"), ("sharpness", "sharpness")]
    )
    calls, extreme = [], Lanczos.extreme
    monkeypatch.setattr(Lanczos, "extreme", lambda *given: calls.append(1) or extreme(*given))
    probes = {"effective_sharpness": AT | {"raw": True}} | ({"sharpness": beside} if beside else {})
    found = run(optimizer=optimizer, probes=probes).records["effective_sharpness"]
    assert len(calls) == solves
    assert found["converged"] == [True]
    for column, error, expected in [
        ("s_eff", "error", s_eff),
        ("sharpness", "sharpness_error", sharpness),
    ]:
        assert found[column] == pytest.approx(expected, rel=1e-7)
        assert 0 < found[error][0] <= 1e-8 * expected[0]


DECAYED = {"weight_decay": 0.3, "clip": 0.05}


@pytest.mark.parametrize(
    "changes",
    [
        {"optimizer": {"name": "gd", "lr": 0.1, "momentum": 0.5} | DECAYED},
        {"optimizer": ADAM | DECAYED},
        {"optimizer": ADAM | DECAYED | {"name": "adamw"}},
        {"optimizer": SPGD | DECAYED},
        {"optimizer": {"name": "kfac", "lr": 0.1, "damping": 0.1} | DECAYED},
        {"optimizer": {"name": "gd", "lr": 0.01}, "loss": "half_squares", "batch_size": 4},
    ],
)
def test_s_eff_and_its_threshold_are_the_monitors(changes):
    records = run(probes={"effective_sharpness": AT, "noise": AT}, **changes).records
    for name in ("s_eff", "threshold"):
        assert records["effective_sharpness"][name] == pytest.approx(records["noise"][name])


def test_clipping_raises_the_threshold_and_decay_adds_to_s_eff():
    changes = {"depth": 1, "optimizer": {"name": "gd", "lr": 0.1} | DECAYED}
    found = run(probes={"effective_sharpness": AT}, **changes).records["effective_sharpness"]
    x, _ = prepare(RunSpec.from_dict(linear_spec(**changes))).dataset.train
    (c,), top = found["clip_factor"], torch.linalg.eigvalsh(2 * x.T @ x / len(x))[-1].item()
    assert c < 1
    assert found["s_eff"] == pytest.approx([top + 0.3 / c])
    assert found["threshold"] == pytest.approx([2 / (c * 0.1)])
