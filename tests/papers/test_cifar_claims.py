"""The claims about the paper's size, on made-up records under the config's real specs."""

import pytest
from support.project import REPOSITORY

from effsharp.experiments.result_file import Result, write_result
from effsharp.experiments.specs.config import read_yaml
from effsharp.papers.claims.checking import check
from effsharp.papers.claims.table import read_verdicts
from effsharp.pipeline.planning.plan import Plan

ACCURACY = {"kfac": 0.9, "sgd": 0.86, "sgd_cosine": 0.93, "sgd_clipped": 0.5, "kfac_unclipped": 0.1}


def made_up(run, source):
    spec = run.spec
    ends = list(range(spec.steps_per_epoch, spec.steps + 1, spec.steps_per_epoch))

    def table(steps, **values):
        return {"step": steps} | {name: [value] * len(steps) for name, value in values.items()}

    records = {
        "training": table(list(range(spec.steps + 1)), loss=1.0, wall_seconds=1.0),
        "accuracy": table(ends, accuracy=ACCURACY[run.method]),
        "sharpness": table(ends, sharpness=100.0),
        "effective_sharpness": table(
            ends, s_eff=76.0, sharpness=100.0, threshold=380.0, clip_factor=0.1
        ),
    }
    provenance = {"data_source": source, "jobs_per_gpu": 4}
    times = {"cpu_seconds": {}, "wall_seconds": {}}
    return Result(
        spec=spec.to_dict(),
        status="finished",
        params=1,
        records=records,
        provenance=provenance,
        **times,
    )


@pytest.fixture
def verdicts(tmp_path):
    plan = Plan(read_yaml(REPOSITORY / "config.yaml"))

    def judge(source="official CIFAR-10", missing=()):
        manifest = {}
        for experiment in ("cifar_screen", "cifar_period", "cifar_final"):
            for run in plan.with_first_candidates(experiment):
                write_result(made_up(run, source), path := str(tmp_path / run.path))
                entry = run.entry() | {"path": None if run.method in missing else path}
                manifest.setdefault(experiment, []).append(entry)
        claims, output = (
            str(REPOSITORY / "workflow/papers/sharpness/claims/cifar.yaml"),
            str(tmp_path / "out.csv"),
        )
        check(claims, "scripts.cifar.claims.cifar", manifest, "", output)
        return read_verdicts(output).set_index("id")

    return judge


def not_run(rows):
    return set(rows.index[rows["verdict"] == "not_run"])


def test_each_claim_reads_its_own_runs(verdicts):
    rows = verdicts()
    assert not_run(rows) == {"cifar_wall_time", "cifar_epoch_cost", "cifar_speedup"}
    names = ["cifar_lead", "cifar_lead_scheduled", "cifar_controlled", "cifar_period_50"]
    assert rows.loc[names, "measured"].tolist() == ["4", "-3", "2", "90"]
    assert rows.loc[names, "verdict"].tolist() == ["reproduced", "differs", "differs", "differs"]


def test_the_papers_own_runs_decide_without_the_controls(verdicts):
    partial = verdicts(missing=("sgd_cosine", "sgd_clipped", "kfac_unclipped"))
    assert not_run(partial) - not_run(verdicts()) == {"cifar_lead_scheduled"}


def test_a_lossy_copy_decides_comparisons_and_no_level_of_accuracy(verdicts):
    rows = verdicts("a lossy copy")
    assert rows.loc["cifar_kfac_accuracy", ["measured", "verdict"]].tolist() == [
        "90, 90",
        "not_run",
    ]
    assert rows.loc["cifar_lead", "verdict"] == "reproduced"
    assert "Data: a lossy copy." in rows.loc["cifar_lead", "evidence"]
