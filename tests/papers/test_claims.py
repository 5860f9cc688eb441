"""From result files to verdicts, on a topic made for the test."""

import numpy as np
import pytest
import yaml
from matplotlib.figure import Figure
from support.specs import run

from effsharp.experiments.result_file import read_result, write_result
from effsharp.papers.claims.checking import check
from effsharp.papers.claims.table import read_verdicts
from effsharp.pipeline.reporting.blow_ups import blew_up
from effsharp.pipeline.reporting.figures import draw_seeds
from effsharp.pipeline.reporting.results import Results


@pytest.fixture
def entry(tmp_path):
    def make(seed, losses, status="finished", reruns=None):
        result = run(seed=seed, steps=2)
        result.status = status
        result.records["training"] = {"step": list(range(len(losses))), "loss": losses}
        if reruns:
            twins = {"rerun": list(range(10)), "step": [1] * 10, "loss": reruns}
            result.records["reruns.training"] = twins
        write_result(result, path := tmp_path / f"{seed}.json")
        return {"problem": "toy", "method": "gd", "path": str(path), "spec": result.spec}

    return make


@pytest.fixture
def verdict(tmp_path, monkeypatch):
    script = "def mean(results):\n    return results.final('study')['loss'].mean()\n"
    (tmp_path / "made_up_topic.py").write_text(script)
    monkeypatch.syspath_prepend(tmp_path)

    def judge(entries, obstacle="", data=None, **claim):
        claim = {"location": "§1", "claim": "Loss", "printed": "2.0", "measure": "mean", **claim}
        topic = {"paper": "sharpness", "data": data, "settings": {"study": [{"seed": [0, 1]}]}}
        (tmp_path / "topic.yaml").write_text(yaml.dump({**topic, "claims": {"loss": claim}}))
        output = str(tmp_path / "verdicts.csv")
        check(str(tmp_path / "topic.yaml"), "made_up_topic", {"study": entries}, obstacle, output)
        return read_verdicts(output).iloc[0]

    return judge


def test_the_verdict_follows_the_results(entry, verdict):
    assert verdict([entry(0, [9, 1, 0]), entry(1, [9, 3, 0])]).verdict == "reproduced"
    row = verdict([entry(0, [9, 1, 0]), entry(1, [9, 4, 0])])
    assert (row.verdict, row.printed, row.measured) == ("differs", "2.0", "2.5")


def test_only_the_papers_own_settings_decide(entry, verdict):
    first, second, extra = entry(0, [9, 1, 0]), entry(1, [9, 3, 0]), entry(2, [9, 50, 0])
    assert verdict([first, second, extra]).verdict == "reproduced"
    row = verdict([first, extra])
    assert row.verdict == "not_run"
    assert "seed = 1" in row.evidence


def test_chaos_is_read_from_the_reruns(entry, verdict):
    steady = entry(0, [9, 1, 0], reruns=[1] * 10)
    row = verdict([steady, entry(1, [9, 3, 0], reruns=list(range(1, 11)))], reruns=True)
    assert row.verdict == "chaotic"
    assert "10 perturbed reruns: 1 to 5.5" in row.evidence
    assert (
        verdict([steady, entry(1, [9, 3, 0], reruns=[3] * 10)], reruns=True).verdict == "reproduced"
    )
    assert verdict([steady, entry(1, [9, 3, 0])], reruns=True).verdict == "not_run"


def test_missing_data_is_given_as_the_reason(verdict):
    row = verdict([], obstacle="MNIST was not available")
    assert (row.verdict, row.evidence) == ("not_run", "Not run: MNIST was not available.")


def test_a_run_that_the_archive_lacks_is_not_averaged_away(entry, verdict):
    row = verdict([entry(0, [9, 2, 0]), entry(1, [9, 2, 0]) | {"path": None}])
    assert row.verdict == "not_run"
    assert "the archive lacks a run" in row.evidence


def test_another_copy_of_the_data_is_named_and_decides_only_what_it_can(entry, verdict):
    entries = [entry(0, [9, 1, 0]), entry(1, [9, 4, 0])]
    source = read_result(entries[0]["path"]).provenance["data_source"]
    row = verdict(entries, data=source, needs_papers_data=True)
    assert (row.verdict, row.evidence) == ("differs", "")
    row = verdict(entries, data="original")
    assert (row.verdict, row.evidence) == ("differs", f"Data: {source}.")
    row = verdict(entries, data="original", needs_papers_data=True)
    assert (row.verdict, row.measured) == ("not_run", "2.5")


@pytest.mark.parametrize(
    ("losses", "status", "batch_size", "expected"),
    [
        ([1.1, 1e5, 0.01], "finished", None, True),
        ([1.1, 1e5, 1e5], "finished", 16, True),
        ([1.1, 50, 0.01], "finished", None, False),
        ([1e-4, 1, 2], "finished", 1, False),
        ([1.1, 1e5, None], "diverged", None, False),
    ],
)
def test_what_counts_as_blowing_up(entry, losses, status, batch_size, expected):
    result = read_result(entry(0, losses, status)["path"])
    result.spec["batch_size"] = batch_size
    assert blew_up(result) == expected


def test_a_diverged_run_stays_in_the_median_and_is_drawn_as_such(entry):
    results = Results({"study": [entry(0, [9, 1, 0.5]), entry(1, [7, None], "diverged")]})
    assert results.final("study")["loss"].tolist() == [1, np.inf]
    axes = Figure().subplots()
    draw_seeds(axes, results.curves("study"), "loss", "GD")
    curve, survivor, _, cross = axes.lines
    assert curve.get_label() == "GD (1 of 2 diverged)"
    assert curve.get_xydata().tolist() == [[0, 8]]
    assert survivor.get_ydata().tolist() == [9, 1]
    assert cross.get_xydata().tolist() == [[0, 7]]
