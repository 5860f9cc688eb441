"""Sweeps' figures and tables, the probes with pictures, and kept weights."""

import io
from pathlib import Path

import numpy as np
import pytest
import torch
from support.oracle import Oracle

from effsharp.errors import InputError
from effsharp.experiments.loop.execution import execute, execute_to_file, train_to_file
from effsharp.experiments.loop.training import prepare
from effsharp.experiments.result_file import read_result
from effsharp.pipeline.planning.plan import Plan
from effsharp.pipeline.reporting.blow_ups import is_ruined
from effsharp.pipeline.reporting.figures import shades
from effsharp.pipeline.reporting.results import Results
from scripts.studies import phases, study
from scripts.studies.figures import study as figure
from scripts.studies.tables import study as table

STUDY = {
    "data": {"name": "linear_teacher", "features": 3, "depth": 1, "samples": 12},
    "model": {"name": "mlp", "depth": 2, "activation": "tanh", "width": 3},
    "loss": "mse",
    "precision": "float64",
    "methods": {"gd": {"lr": 0.1}},
    "steps": 7,
    "seeds": [0],
    "probes": {"sharpness": {"every": 5}},
}


def plan(**changes):
    return Plan({"experiments": {"mine": STUDY | changes}})


def built(**changes):
    runs = (planned := plan(**changes)).runs(["mine"])
    for run in runs:
        execute_to_file(run.spec.to_dict(), run.path)
    return Results({"mine": [run.entry() for run in runs]}), planned.config.experiments["mine"]


def panels_of(results, options):
    drawn = figure.build(results, options.figure).figure
    drawn.savefig(io.BytesIO())
    return {axes.get_title() or axes.get_title("left"): axes for axes in drawn.axes}


def spec_of(**changes):
    return plan(**changes).runs(["mine"])[0].spec


def test_two_settings_give_a_line_for_each_width_and_ruin_sets_no_axis():
    model, rates = STUDY["model"] | {"width": [8, 2]}, [0.1, 0.01, 0.03, 1e4]
    results, options = built(model=model, methods={"gd": {"lr": rates}})
    panels = panels_of(results, options)
    assert [*panels][:3] == ["Final loss", "Final sharpness", "Phases"]
    final = results.at_end("mine", "split_loss").query("lr < 1").sort_values("lr")
    curves = [line for line in panels["Final loss"].lines if line.get_marker() == "o"]
    for line, width, color in zip(curves, (2, 8), shades(2), strict=True):
        own = final[final["model.width"] == width]["train"].tolist()
        assert line.get_ydata() == pytest.approx([*own, np.nan], nan_ok=True)
        assert line.get_color() == pytest.approx(color)
    assert panels["Final loss"].get_ylim()[1] < 3 * final["train"].max()
    crosses = [line.get_xdata() for line in panels["Final loss"].lines if line.get_marker() == "x"]
    assert np.concatenate(crosses).tolist() == [1e4] * 2
    assert [text.get_text() for text in panels["Phases"].get_yticklabels()] == ["2", "8"]


def test_the_phases_of_a_quadratic_follow_from_its_eigenvalue():
    linear = {"name": "mlp", "depth": 1, "activation": "identity"}
    run = prepare(spec_of(model=linear))
    top = np.linalg.eigvalsh(Oracle(*run.objective()).hessian)[-1]
    rates = [float(share * 2 / top) for share in (0.3, 0.8, 0.95, 1.5)]
    results, _ = built(model=linear, methods={"gd": {"lr": rates}})
    ends = phases.ends(study.marked_curves(results), ["run"], whole_set=True)
    assert ends["phase"].tolist() == ["stable", "stable", "at the edge", "ruined"]
    assert ends["first_load"].tolist() == pytest.approx([0.3, 0.8, 0.95, 1.5], rel=1e-3)
    assert not ends["catapult"].any()  # a quadratic has none


@pytest.mark.parametrize(
    ("losses", "batch_size", "expected"),
    [
        ([2.3, 50, 122], None, True),
        ([2.3, 2.4, 122, 100], 32, True),
        ([2.3, 900, 0.1], None, False),
        ([2.3, 9, 2.0], None, True),  # what ignoring the input gives
        ([2.3, 2.3, 2.31], None, False),
        ([2.3, 1, 1, 1, 1, 1, 1, 9], 32, False),
    ],
)
def test_a_run_is_ruined_by_how_it_ends(losses, batch_size, expected):
    result = execute(spec_of())
    result.records["training"]["loss"], result.provenance["blind_loss"] = losses, 2.05
    result.spec["batch_size"] = batch_size
    assert is_ruined(result) == expected


def test_the_tables_columns_can_be_chosen_but_not_so_as_to_hide_ruin():
    columns = ["sharpness.sharpness", "final_loss"]
    results, options = built(methods={"gd": {"lr": [0.1, 1e4]}}, table={"columns": columns})
    shown = table.build(results, options.table).shown
    assert [*shown] == ["Method", "Setting", "Ruined", "sharpness.sharpness", "Final loss"]
    last = results.at_end("mine", "sharpness", lr=0.1)["sharpness"].item()
    assert float(shown["sharpness.sharpness"][0]) == pytest.approx(last, rel=5e-3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"figure": {"panels": ["phases"]}}, "needs a number with several values"),
        ({"figure": {"panels": ["density"]}}, "unknown panel 'density'"),
        ({"figure": {"sweep": {"against": "width"}}}, "unknown varied number 'width'"),
        ({"table": {"columns": ["los"]}}, "unknown column 'los'"),
        ({"table": {"columns": ["mine.x"]}}, "unknown probe 'mine'"),
        ({"keep_weights": True, "probes": {"reruns": {}}}, "cannot go with keep_weights"),
    ],
)
def test_a_bad_option_stops_before_any_run(changes, message):
    with pytest.raises(InputError, match=message):
        plan(**changes)


def test_the_probes_of_spectra_and_landscapes_agree_with_the_dense_hessian():
    probes = {"density": {"every": 7}, "eigenvalues": {"every": 7, "top": 2, "bottom": 1}}
    probes["landscape"] = {"every": 7, "radius": 1e-3, "points": 3}
    results, options = built(probes=probes)
    values = np.linalg.eigvalsh(Oracle(*prepare(spec_of()).objective()).hessian)
    density, outer, plane = (results.records("mine", name).query("step == 0") for name in probes)
    assert [density["node"].min(), density["node"].max()] == pytest.approx(values[[0, -1]])
    assert outer["rank"].tolist() == [1, 2, -1]
    assert outer["eigenvalue"].tolist() == pytest.approx(values[[-1, -2, 0]], rel=1e-3)
    assert np.diff(plane.query("b == 0")["loss"], 2) / 1e-6 == pytest.approx(values[-1], rel=1e-3)
    titles = {"Spectrum at step 7", "Landscape at step 7", "Outermost eigenvalues"}
    assert titles <= panels_of(results, options).keys()


def test_a_users_probe_may_give_curves_beside_numbers():
    Path("p.py").write_text("def f(*_): return {'long': [1, 2, 3], 'short': [4, 5], 'one': 6}")
    results, options = built(probes={"own": "p.py:f"}, figure={"panels": ["own"]})
    rows = results.records("mine", "own")[["index", "long", "short", "one"]].to_numpy()
    np.testing.assert_equal(rows, [[0, 1, 4, 6], [1, 2, 5, 6], [2, 3, np.nan, 6]])
    assert panels_of(results, options)["own"].lines[0].get_ydata().tolist() == [1, 2, 3]
    Path("p.py").write_text("def f(*_): return {'square': [[1, 2], [3, 4]]}")
    with pytest.raises(InputError, match=r"For 'square' it gave shape \(2, 2\)"):
        built(probes={"own": "p.py:f"})


@pytest.mark.parametrize(
    ("schedule", "plain", "stepping"),
    [
        ({"every": 5}, [0, 5, 7], [0, 5, 6]),
        ({"every": 7}, [0, 7], [0, 6]),
        ({"at": [2]}, [2], [2]),
        ({"every": 5, "last": False}, [0, 5], [0, 5]),
        ({"every": 2, "unit": "epoch"}, [6, 7], [5, 6]),
    ],
)
def test_a_studys_probes_measure_its_end(schedule, plain, stepping):
    probes = dict.fromkeys(["sharpness", "effective_sharpness"], schedule)
    records = execute(spec_of(probes=probes, batch_size=4)).records
    assert [records[name]["step"] for name in probes] == [plain, stepping]


@pytest.mark.parametrize("changes", [{}, {"batch_size": 4}, {"methods": {"gd": {"lr": 1e200}}}])
def test_kept_weights_give_the_result_of_one_job_without_a_step(changes, monkeypatch):
    changes |= {"keep_weights": True}
    before = plan(probes={"accuracy_": {"name": "split_loss", "every": 2}}, **changes)
    final = {"density": {"nodes": 3}, "sharpness": None}
    after = plan(probes=before.config.experiments["mine"].probes | final, **changes)
    (first,), (run,) = before.runs(["mine"]), after.runs(["mine"])
    (weights,) = before.weights(first.spec.name)
    assert after.weights(run.spec.name) == [weights]
    whole = execute(run.spec)
    train_to_file(first.spec.training.to_dict(), weights)
    monkeypatch.setattr("effsharp.experiments.learner.Learner.step", None)
    execute_to_file(run.spec.to_dict(), run.path, weights)
    found = read_result(run.path)
    for result in (whole, found):
        del result.records["training"]["cpu_seconds"], result.records["training"]["wall_seconds"]
    assert (found.status, found.records) == (whole.status, whole.records)
    assert "0.weight" in torch.load(found.provenance["weights"])["learner"]["model"]


def test_the_reference_names_every_column_of_each_general_probe():
    names = ["sharpness", "stability", "noise", "eigenvalues", "split_loss", "accuracy"]
    probes = dict.fromkeys(names)
    probes |= {"effective_sharpness": {"raw": True}, "branch": {"steps": 2, "orders": 1}}
    probes |= {"density": {"nodes": 2}, "landscape": {"points": 2}}
    spec = spec_of(data={"name": "digits", "samples": 20}, loss="cross_entropy", probes=probes)
    page = (Path(study.__file__).parents[2] / "docs/config.md").read_text(encoding="utf-8")
    page = page.partition("## Measurements")[2]
    for label, columns in execute(spec).records.items():
        if label != "training":
            row = next(line for line in page.splitlines() if line.startswith(f"| `{label}` |"))
            assert set(row.split("|")[-2].split("`")[1::2]) == set(columns) - {"step"}, label
