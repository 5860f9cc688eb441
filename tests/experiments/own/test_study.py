"""The figure, the table and the loaders, on a study whose runs were executed directly."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest
import yaml
from sklearn.datasets import load_wine
from support.latex import compile_tables

import effsharp
from effsharp.errors import InputError
from effsharp.experiments.loop.execution import execute_to_file
from effsharp.pipeline.planning.plan import Plan
from effsharp.pipeline.reporting.results import Results
from effsharp.pipeline.reporting.statistics import holm
from scripts.studies.figures import study as figure
from scripts.studies.tables import study as table

ODD_NAME = r"=_a$\frac$ & 100% <b>#1</b> {é} ~^|"
STUDY = {
    "data": {"name": "linear_teacher", "features": 3, "depth": 1, "samples": 12},
    "model": {"name": "mlp", "depth": 2, "activation": "tanh"},
    "loss": "mse",
    "methods": {"gd": {"lr": [0.01, 1e6]}, ODD_NAME: {"name": "gd", "lr": 0.1, "clip": 0.1}},
    "steps": 8,
    "seeds": [0, 1, 2, 3],
}


def build(**changes):
    config = {"experiments": {"mine": STUDY | changes}}
    Path("config.yaml").write_text(yaml.dump(config, sort_keys=False))
    runs = Plan(config).runs(["mine"])
    for run in runs:
        execute_to_file(run.spec.to_dict(), run.path)
    return Results({"mine": [run.entry() for run in runs]})


def test_the_table_pairs_seeds_and_keeps_diverged_runs():
    found = table.build(build()).data
    final = effsharp.load_experiment("mine").query("step == 8")
    first, wild, clipped = (final[final["lr"] == lr]["loss"].to_numpy() for lr in (0.01, 1e6, 0.1))
    assert found["loss_median"].tolist() == [np.median(first), np.inf, np.median(clipped)]
    assert found["diverged"].tolist() == [0, 4, 0]
    assert found["wins"].tolist()[1:] == [(wild < first).sum(), (clipped < first).sum()]
    ranks = np.abs(clipped - first).argsort().argsort() + 1
    signed = [abs(ranks @ signs) for signs in itertools.product([-1, 1], repeat=4)]
    exact = np.mean(np.array(signed) >= abs(ranks @ np.sign(clipped - first)))
    assert found["p"].tolist()[1:] == pytest.approx([2 / 16, exact])
    assert found["p_holm"][1] == pytest.approx(2 * 2 / 16)


def test_the_final_loss_has_no_dropout_in_it():
    Path("m.py").write_text(
        "from torch import nn\ndef net(n): return nn.Sequential(nn.Dropout(0.5), nn.Linear(n, 1))"
    )
    summary = table.build(build(model="m.py:net", seeds=[0], methods={"gd": {"lr": 0.1}}))
    (evaluated,) = effsharp.load_experiment("mine", "split_loss")["train"]
    noisy = effsharp.load_experiment("mine")["loss"].iloc[-1]
    assert summary.data["loss_median"].item() == evaluated != noisy


def test_another_file_is_laid_over_the_config():
    build(seeds=[0, 1])
    Path("fewer.yaml").write_text("experiments: {mine: {seeds: [1]}}")
    assert set(effsharp.load_experiment("mine", configfile="fewer.yaml")["seed"]) == {1}


def test_holm_steps_down():
    assert holm([0.04, 0.01, 0.03, 0.6]).tolist() == pytest.approx([0.09, 0.04, 0.09, 0.6])


def test_the_figure_holds_s_eff_against_the_threshold_of_the_clipped_step():
    plot = figure.build(build(seeds=[0]))
    row = plot.data.query("step == 0").iloc[-1]
    probe = effsharp.load_experiment("mine", "effective_sharpness").query("lr == 0.1").iloc[0]
    assert probe["clip_factor"] < 1
    assert row["load"] == pytest.approx(probe["s_eff"] * 0.1 * probe["clip_factor"] / 2)


def test_under_mini_batches_the_panel_is_the_monitors():
    methods = {"gd": {"lr": [0.1, 1e6], "momentum": 0.5, "schedule": "cosine"}}
    results = build(seeds=[0], batch_size=2, methods=methods)
    (plot := figure.build(results)).save("figure")
    sharp, noisy = (
        effsharp.load_experiment("mine", name).query("lr == 0.1").set_index("step")
        for name in ("effective_sharpness", "stability")
    )
    load = plot.data.query("status == 'finished'").set_index("step")["load"].dropna()
    rates = 3 / sharp["threshold"]
    assert (load >= 0.998 * rates * sharp["s_eff"] / 3).all()
    assert load.tolist() == pytest.approx((rates / noisy["max_stable_lr"]).tolist())
    assert noisy["noise"].min() > 0
    ends = plot.data.query("status == 'diverged'")["load"].dropna()
    assert not (ends < 1).any()


def test_the_stability_probe_is_in_the_hash_and_can_be_turned_off():
    whole, without = build(seeds=[0]), build(seeds=[0], probes={"stability": {"only": []}})
    assert not set(whole.runs("mine")["run"]) & set(without.runs("mine")["run"])
    assert "S_eff over its threshold" in table.build(without).note
    assert "S_eff over its threshold" not in table.build(whole).note


def test_a_name_stays_text(tmp_path):
    results = build(seeds=[0, 1])
    plot, summary = figure.build(results), table.build(results)
    plot.save("figure")
    summary.save("table")
    labels = [text.get_text() for text in plot.figure.subfigs[0].legends[0].get_texts()]
    assert labels[2].replace(r"\$", "$") == f"{ODD_NAME}, lr 0.1"
    assert all(f",'{ODD_NAME}," in Path(f"{name}.csv").read_text() for name in ("figure", "table"))
    compile_tables([Path("table.tex").read_text()], tmp_path)


@pytest.mark.slow
def test_each_case_has_its_own_row_and_its_own_reference():
    model = STUDY["model"] | {"width": [2, 3]}
    results = build(model=model, batch_size=4, seeds=[0], methods={"gd": {"lr": [0.1, 0.10001]}})
    summary = table.build(results)
    assert summary.data["case"].tolist() == ["width 2"] * 2 + ["width 3"] * 2
    assert summary.data["setting"].tolist() == ["lr 0.1", "lr 0.10001"] * 2
    assert summary.data["p"].isna().tolist() == [True, False] * 2
    whole = effsharp.load_experiment("mine", "split_loss")["train"]
    assert summary.data["loss_median"].tolist() == whole.tolist()
    assert [len(block.axes) for block in figure.build(results).figure.subfigs] == [3, 3]


@pytest.mark.parametrize(
    "changes",
    [
        {"probes": []},
        {"probes": ["sharpness"], "steps": 1},
        {"methods": {"gd": {"lr": 1e30}}},
        {
            "methods": {"gd": {"lr": {"log10": [-3, 0], "points": 14}}, "adam": {"lr": 1}},
            "steps": 1,
        },
        {"methods": {"second_order": {"algorithm": "sophia", "lr": 0.1}, "adam": {"lr": 1}}},
    ],
)
def test_a_study_with_gaps_still_has_a_figure_and_a_table(changes):
    results = build(seeds=[0], **changes)
    plot = figure.build(results)
    plot.figure.savefig("figure.png", dpi=20)
    assert plot.data.groupby(["method", "setting"]).ngroups == len(results.manifest["mine"])
    assert len(table.build(results).rows) == len(results.manifest["mine"])


def test_a_folder_holds_old_runs_and_an_experiment_only_its_own():
    build(seeds=[0])
    build(seeds=[1])
    assert sorted(effsharp.load_results(table=None)["seed"]) == [0, 0, 0, 1, 1, 1]
    assert set(effsharp.load_experiment("mine")["seed"]) == {1}
    with pytest.raises(InputError, match="The tables are effective_sharpness, split_loss, stab"):
        effsharp.load_results(table="sharp")
    damaged = next(Path("results/runs").rglob("*.json"))
    damaged.write_text(damaged.read_text().replace('"step": [0, ', '"step": [', 1))
    with pytest.raises(InputError, match=re.escape(f"{damaged.name} is corrupt")):
        effsharp.load_results()


@pytest.mark.slow
def test_a_study_bounds_kfac_and_tells_of_a_run_that_blew_up():
    load_wine(as_frame=True).frame.to_csv("wine.csv", index=False)
    settings = {"name": "kfac", "lr": 0.1, "damping": 0.1, "period": 3, "momentum": 0.5}
    results = build(
        data={"path": "wine.csv", "target": "target"},
        model={"name": "mlp", "depth": 2, "width": 16, "activation": "tanh"},
        loss="cross_entropy",
        methods={"default": settings, "asdl": settings | {"bounded": False}},
        batch_size=16,
        steps=225,
        seeds=list(range(6)),
        probes=[],
    )
    summary = table.build(results)
    assert summary.data["diverged"][0] == 0
    bounded, unbounded = summary.shown["Blew up"]
    assert bounded == 0 < unbounded
    assert f"In {unbounded} of the runs that did not diverge" in results.blow_ups()
    labels = [line.get_label() for line in figure.build(results).figure.axes[0].lines]
    assert [f"({unbounded} of 6 blew up)" in label for label in labels[:2]] == [False, True]
