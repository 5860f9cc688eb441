"""`effsharp forecast`, on a clock that the test controls."""

from types import SimpleNamespace

import pytest
import torch
import yaml
from support.specs import linear_spec

from effsharp.cli import main
from effsharp.experiments.learner import Learner
from effsharp.experiments.loop import timing
from effsharp.experiments.loop.state import Sampler
from effsharp.optim.kfac import KFAC

PROBLEM = {key: linear_spec()[key] for key in ("data", "model", "loss")}
SELECT = {"from": "tuning", "metric": "training.loss", "over": "lr"}
EXPERIMENTS = {
    "tuning": {"methods": {"kfac": {"lr": [0.01, 0.1], "damping": 1, "period": 4}}, "probes": []},
    "final": {
        "methods": {"kfac": {"damping": 1, "period": 4, "select": SELECT}, "gd": {"lr": 0.1}},
        "probes": {"sharpness": {"every": 5}},
    },
    "on_gpu": {"methods": {"gd": {"lr": 0.1}}, "device": "cuda"},
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, without_papers):
    monkeypatch.chdir(tmp_path)
    shared = PROBLEM | {"steps": 10, "seeds": [0]}
    experiments = {name: shared | own for name, own in EXPERIMENTS.items()}
    (tmp_path / "config.yaml").write_text(yaml.dump({"experiments": experiments}, sort_keys=False))
    return tmp_path


def test_the_forecast_adds_up_steps_rebuilds_and_probes(folder, monkeypatch, capsys):
    now = SimpleNamespace(seconds=0)
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: now.seconds))
    for owner, name, cost in ((Learner, "step", 1), (KFAC, "_rebuild", 2), (Sampler, "record", 3)):

        def charged(*arguments, cost=cost, original=getattr(owner, name)):  # noqa: B008
            now.seconds += cost
            return original(*arguments)

        monkeypatch.setattr(owner, name, charged)
    main(["forecast", "final"])
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    # Ten steps, with rebuilds at 0, 4 and 8, the sharpness at 0, 5 and 10, and a last loss.
    assert "tuning: kfac 2 1 s 2 s 32 s –" in lines
    assert "final: kfac 1 1 s 2 s 16 s 12 s" in lines
    assert "final: gd 1 1 s – 10 s 12 s" in lines
    assert any(line.startswith("Forecast: 82 s") for line in lines)
    assert any(line.startswith("A product with H, 20 parameters, 16 examples") for line in lines)
    assert [path.name for path in folder.iterdir()] == ["config.yaml"]


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has CUDA")
def test_cuda_runs_are_not_timed_on_a_cpu():
    with pytest.raises(SystemExit, match="finds no CUDA device"):
        main(["forecast", "on_gpu"])
