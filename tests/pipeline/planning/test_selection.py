import json

import pytest
from support.specs import linear_spec

from effsharp.cli import main
from effsharp.errors import InputError
from effsharp.experiments.loop.execution import execute
from effsharp.experiments.result_file import write_result
from effsharp.pipeline.planning.plan import Plan

pytestmark = pytest.mark.usefixtures("without_papers")
SELECT = {"from": "tuning", "metric": "training.loss", "over": "lr"}


def config(select=SELECT, rates=(1e-4, 0.1, 50)):
    problem = {key: linear_spec(features=[3, 4])[key] for key in ("data", "model", "loss")}
    shared = {"problems": "toy", "steps": 20}
    return {
        "problems": {"toy": problem},
        "experiments": {
            "tuning": {**shared, "methods": {"gd": {"lr": list(rates)}}, "seeds": [0, 1]},
            "final": {**shared, "methods": {"gd": {"select": select}}, "seeds": [2]},
        },
    }


@pytest.fixture
def selected_rates(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def rates(settings, tune=True):
        (tmp_path / "config.yaml").write_text(json.dumps(settings))
        for run in Plan(settings).runs(["tuning"] if tune else []):
            write_result(execute(run.spec), run.path)
        main(["specs", "final", "specs"])
        return [json.loads(p.read_text())["optimizer"]["lr"] for p in tmp_path.glob("specs/*.json")]

    return rates


@pytest.mark.parametrize(("goal", "rate"), [("min", 0.1), ("max", 1e-4)])
def test_each_problem_gets_its_best_setting_that_did_not_diverge(selected_rates, goal, rate):
    assert selected_rates(config(SELECT | {"goal": goal})) == [rate, rate]


def test_a_selection_that_cannot_be_made_says_why(selected_rates):
    with pytest.raises(SystemExit, match=r"needs results/runs/linear_teacher/gd.* first"):
        selected_rates(config(), tune=False)
    with pytest.raises(SystemExit, match="every candidate diverged"):
        selected_rates(config(rates=[50]))
    with pytest.raises(SystemExit, match=r"unknown metric 'training\.los'"):
        selected_rates(config(SELECT | {"metric": "training.los"}))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"from": "final"}, "unknown earlier experiment 'final'"),
        ({"over": "rate"}, "unknown setting 'rate'"),
        ({"over": "momentum"}, "must name every setting that tuning varies"),
        ({"method": "adam"}, "unknown method 'adam'"),
        ({"form": "tuning"}, "unknown key 'form'. Did you mean 'from'"),
    ],
)
def test_a_bad_selection_stops_the_planning(change, message):
    with pytest.raises(InputError, match=message):
        Plan(config(SELECT | change))
