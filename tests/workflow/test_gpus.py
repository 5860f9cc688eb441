"""Scheduling CUDA jobs, and building the paper's size from the archive."""

import json
import re
import threading

import pytest
import torch
from mirror import write_made_up_images
from project import Project

from effsharp.experiments.config import read_yaml
from effsharp.experiments.result_file import write_result
from effsharp.experiments.runner import execute
from effsharp.experiments.spec import RunSpec
from effsharp.pipeline import gpus
from effsharp.pipeline.plan import Plan

pytestmark = pytest.mark.xdist_group("gpus")
GPU_PROFILE = ("--workflow-profile", "gpu")


@pytest.fixture
def project(tmp_path):
    write_made_up_images(tmp_path / "data/cifar10.npz")
    return Project(tmp_path)


def test_the_gpu_profile_plans_cuda_jobs_and_the_default_one_mentions_it(project):
    output = project.snakemake("cifar", "--dry-run", *GPU_PROFILE)
    jobs = re.findall(r"rule (\w+):\n(?:    .*\n)*?    resources: (.*)", output)
    assert sum(rule == "run_cuda" for rule, _ in jobs) == 2 + 3
    assert all(("gpu=1" in resources) == (rule == "run_cuda") for rule, resources in jobs)
    assert all("mem_mb=" in resources and "runtime=" in resources for _, resources in jobs)
    output = project.snakemake("cifar", "--dry-run", CUDA_VISIBLE_DEVICES="0")
    assert "run_cuda" not in output
    assert "This machine has a GPU" in output


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has CUDA")
def test_two_gpus_take_a_job_each_and_cpu_jobs_carry_on(project):
    tell = "\nimport os\nprint('on GPU', os.environ['CUDA_VISIBLE_DEVICES'])\n"
    with project.edited("src/effsharp/experiments/runner.py", tell):
        targets = ["paper_tables/table8.md", "figures/fig1.pdf", "--cores", "4"]
        output = project.snakemake(
            *targets, *GPU_PROFILE, succeeds=False, CUDA_VISIBLE_DEVICES="3,5"
        )
    (full_log,) = project.root.glob(".snakemake/log/*.log")
    assert re.search(r"Provided resources: gpu=\D*2", full_log.read_text())
    assert "2 × This run needs CUDA" in output
    logs = [path.read_text() for path in project.root.glob("logs/runs/cifar10/cuda_*.log")]
    assert sorted(re.search(r"on GPU (.*)", log)[1] for log in logs) == ["3", "5"]
    assert (project.root / "figures/fig1.pdf").exists()


def test_a_job_waits_for_a_free_gpu(tmp_path, monkeypatch):
    monkeypatch.setattr(gpus, "visible_gpus", lambda: ("0",))
    claimed = threading.Event()

    def second_job():
        with gpus.claim_gpu(tmp_path):
            claimed.set()

    with gpus.claim_gpu(tmp_path):
        threading.Thread(target=second_job, daemon=True).start()
        assert not claimed.wait(0.2)
    assert claimed.wait(30)


def test_the_archive_serves_a_machine_with_no_gpu_and_no_data(project, monkeypatch):
    refusal = project.snakemake("figures/fig12.pdf", succeeds=False)
    assert "--workflow-profile gpu" in refusal
    assert "results/archive/" in refusal

    monkeypatch.setenv("EFFSHARP_DATA", str(project.root / "data"))
    for run in Plan(read_yaml(project.root / "config.yaml")).runs(["cifar_screen", "cifar_final"]):
        # A CPU stands in for the GPU that would have written these files.
        result = execute(RunSpec.from_dict(run.spec.to_dict() | {"device": "cpu"}))
        result.spec = run.spec.to_dict()
        result.provenance |= {"device": "Some GPU", "commit": "abc123"}
        write_result(result, project.root / f"results/archive/{run.spec.name}.json")
    assert len(project.stale("figures/fig12.pdf", *GPU_PROFILE) - {"figures/fig12.pdf"}) > 2

    (project.root / "data/cifar10.npz").unlink()
    project.snakemake("figures/fig12.pdf", "paper_tables/table6.md")
    assert project.results() == {}
    marking = "Data: made-up images. Device: Some GPU. Archived results, from commit abc123."
    assert marking in (project.root / "paper_tables/table6.md").read_text()
    assert marking in project.csv("figures/fig12.csv")["origin"][0]
    (choice,) = json.loads(
        (project.root / "results/selections/cifar_final.json").read_text()
    ).values()
    assert f"lr = {project.csv('paper_tables/table6.csv')['lr'][0]}," in choice["winner"]

    project.configure({"experiments": {"cifar_final": {"methods": {"sgd": {"momentum": 0.8}}}}})
    assert "need a GPU" in project.snakemake("figures/fig12.pdf", succeeds=False)
