"""Archiving results, and building from a whole or a partial archive."""

import json
import shutil

import pytest
from support.mirror import write_made_up_images
from support.project import Project

from effsharp.cli import main
from effsharp.experiments.loop.execution import execute
from effsharp.experiments.result_file import write_result
from effsharp.experiments.specs.config import read_yaml
from effsharp.experiments.specs.spec import RunSpec
from effsharp.pipeline.planning.locator import settled_runs
from effsharp.pipeline.planning.plan import Plan

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("archive")]
GPU_PROFILE = ("--workflow-profile", "gpu")


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    """Another machine's finished runs: their folder, and their files by experiment and method."""
    project, files = Project(tmp_path_factory.mktemp("host")), {}
    write_made_up_images(project.root / "data/cifar10.npz")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(project.root)
        patch.setenv("EFFSHARP_DATA", "data")
        plan = Plan(read_yaml("config.yaml"))
        for experiment in ("cifar_screen", "cifar_final", "cifar_period", "resnet18"):
            for run in settled_runs(plan, experiment):
                # A CPU stands in for the GPU that would have written these files.
                result = execute(RunSpec.from_dict(run.spec.to_dict() | {"device": "cpu"}))
                result.spec = run.spec.to_dict()
                if run.spec.device == "cuda":
                    result.provenance |= {"device": "Some GPU", "commit": "abc123"}
                    result.provenance |= {"training_precision": "TF32", "jobs_per_gpu": 4}
                write_result(result, run.path)
                files.setdefault((experiment, run.method), []).append(f"{run.spec.name}.json")
    return project.root / "results/runs", files


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """A checkout with no GPU and no data."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EFFSHARP_DATA", "data")
    return Project(tmp_path)


def archive(folder, *arguments):
    main(["archive", *arguments, "--from", str(folder)])


def cut_short(host, clone, kept):
    folder, _ = host
    for name in kept:
        (clone.root / "sitting/cifar10").mkdir(parents=True, exist_ok=True)
        shutil.copy(folder / name, clone.root / "sitting" / name)
    archive("sitting", "cifar")


def runs_among(outputs):
    return {path for path in outputs if path.startswith("results/runs/")}


def test_the_archive_serves_a_machine_with_no_gpu_and_no_data(host, clone):
    refusal = clone.snakemake("figures/fig12.pdf", succeeds=False)
    assert "--workflow-profile gpu" in refusal
    assert "results/archive/" in refusal

    archive(host[0], "cifar")
    output = clone.snakemake("figures/fig12.pdf", "paper_tables/table6.md")
    assert "came from results/archive/" in output
    assert clone.results() == {}
    marking = "Data: made-up images. Device: Some GPU. Archived results, from commit abc123."
    table = (clone.root / "paper_tables/table6.md").read_text()
    for text in (table, clone.csv("figures/fig12.csv")["origin"][0]):
        assert marking in text
        assert "Trained with TF32" in text
        assert "Partial" not in text
    assert "shared their GPU" in table
    assert clone.csv("paper_tables/table6.csv")["seconds"].isna().all()
    (choice,) = json.loads(
        (clone.root / "results/selections/cifar_final.json").read_text()
    ).values()
    assert f"lr = {clone.csv('paper_tables/table6.csv')['lr'][0]}," in choice["winner"]

    clone.configure({"experiments": {"cifar_final": {"seeds": [1]}}})
    assert "need a GPU" in clone.snakemake("figures/fig12.pdf", succeeds=False)


def test_a_gpu_runs_the_archived_jobs_unless_it_is_told_to_carry_on(host, clone):
    cut_short(host, clone, host[1]["cifar_screen", "kfac"])
    write_made_up_images(clone.root / "data/cifar10.npz")
    screen = {f"results/runs/{name}" for name in host[1]["cifar_screen", "kfac"]}
    assert screen < clone.stale("cifar", *GPU_PROFILE)
    rest = runs_among(clone.stale("cifar", *GPU_PROFILE, "--config", "archive=always"))
    assert rest
    assert not rest & screen


def test_a_sitting_that_was_cut_short_builds_its_part_and_says_so(host, clone, capsys):
    files = host[1]
    cut_short(host, clone, [*files["cifar_screen", "kfac"][1:], *files["cifar_final", "sgd"]])
    assert "cifar_final: 1 of 4 runs (partial)" in capsys.readouterr().out
    clone.snakemake("cifar", EFFSHARP_OFFLINE="1")
    assert clone.csv("paper_tables/table6.csv")["method"].tolist() == ["sgd"]
    assert clone.csv("figures/fig12.csv")["origin"][0].startswith("Partial: 1 of 4 runs")
    assert "Partial: 1 of 5 runs" in (clone.root / "paper_tables/table8.md").read_text()

    cut_short(host, clone, [*files["cifar_screen", "kfac"], *files["cifar_final", "kfac"]])
    clone.snakemake("cifar", EFFSHARP_OFFLINE="1")
    assert clone.csv("paper_tables/table6.csv")["method"].tolist() == ["kfac", "sgd"]
    assert "Partial: 2 of 4 runs" in (clone.root / "paper_tables/table6.md").read_text()

    archive(host[0], "cifar")
    clone.snakemake("cifar", EFFSHARP_OFFLINE="1")
    assert not clone.csv("paper_tables/table8.csv")["origin"].str.contains("Partial").any()
    assert clone.csv("paper_tables/table8.csv")["clipped"].tolist().count(False) == 2


def test_a_long_cpu_run_is_not_repeated_and_joins_the_default_target(host, clone):
    verdicts = "results/claims/resnet18.csv"
    (name,) = host[1]["resnet18", "kfac"]
    archive(host[0], "resnet18")
    clone.keep_only("resnet18", "ext_resnet18")
    stale = clone.stale()
    assert verdicts in stale
    assert not any(path.startswith(("results/runs", ".snakemake/downloads")) for path in stale)

    write_made_up_images(clone.root / "data/cifar10.npz")
    assert not runs_among(clone.stale("resnet18"))
    again = clone.stale("resnet18", "--config", "archive=never")
    assert runs_among(again) == {f"results/runs/{name}"}

    write_made_up_images(clone.root / "data/cifar10.npz", count=41)
    assert len(runs_among(clone.stale("resnet18")) - again) == 1, "other data is at hand"


def test_a_named_source_rules_out_an_archived_copy(host, clone):
    archive(host[0], "cifar")
    clone.configure({"problems": {"cifar": {"data": {"source": "official"}}}})
    assert "need a GPU" in clone.snakemake("figures/fig12.pdf", succeeds=False)


def test_archiving_loses_nothing_and_names_each_fault(host, clone):
    (name,) = host[1]["resnet18", "kfac"]
    own, stored = clone.root / "results/runs" / name, clone.root / "results/archive" / name
    shutil.copytree(host[0], clone.root / "results/runs")
    for _ in range(2):
        main(["archive", "resnet18"])
    assert list(clone.root.glob("results/archive/*/*")) == [stored]
    before = stored.read_text()
    assert own.read_text() == before

    own.write_text(before + "\n")
    with pytest.raises(SystemExit, match="--replace"):
        main(["archive", "cifar", "resnet18"])
    assert list(clone.root.glob("results/archive/*/*")) == [stored]
    own.write_text(before[:100])
    with pytest.raises(SystemExit, match="is corrupt"):
        main(["archive", "resnet18", "--replace"])
    assert stored.read_text() == before
    with pytest.raises(SystemExit, match="Did you mean 'resnet18'"):
        main(["archive", "resnet"])
    with pytest.raises(SystemExit, match="no finished run of quick"):
        main(["archive", "quick"])
