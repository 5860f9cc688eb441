"""Where P is a multiple of I, one solve serves both S_eff and λ_max(H)."""

import pytest
from support.specs import run

from effsharp.curvature.solvers.lanczos import Lanczos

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
