"""Scheduling CUDA jobs."""

import os
import re
import subprocess
import sys
import threading
from contextlib import ExitStack

import pytest
import torch
from support.mirror import write_made_up_images
from support.project import REPOSITORY, Project

from effsharp.experiments.specs.config import read_yaml
from effsharp.pipeline import gpus, launcher
from effsharp.pipeline.planning.plan import Plan
from effsharp.pipeline.planning.priorities import Priorities

pytestmark = pytest.mark.xdist_group("gpus")
GPU_PROFILE = ("--workflow-profile", "gpu")


@pytest.fixture
def project(tmp_path):
    write_made_up_images(tmp_path / "data/cifar10.npz")
    return Project(tmp_path)


@pytest.mark.slow
def test_the_gpu_profile_plans_cuda_jobs_and_the_default_one_mentions_it(project):
    output = project.snakemake("cifar", "--dry-run", *GPU_PROFILE)
    jobs = re.findall(r"rule (\w+):\n(?:    .*\n)*?    resources: (.*)", output)
    assert sum(rule == "run_cuda" for rule, _ in jobs) == 2 + 3
    assert all(("gpu=1" in resources) == (rule == "run_cuda") for rule, resources in jobs)
    assert all(
        "mem_mb=" in resources and "runtime=" in resources
        for rule, resources in jobs
        if rule.startswith("run")
    )
    output = project.snakemake("cifar", "--dry-run", CUDA_VISIBLE_DEVICES="0")
    assert "run_cuda" not in output
    assert "This machine has a GPU" in output


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has CUDA")
@pytest.mark.slow
def test_two_gpus_take_a_job_each_and_cpu_jobs_carry_on(project):
    tell = "\nimport os\nprint('on GPU', os.environ['CUDA_VISIBLE_DEVICES'])\n"
    with project.before_each_run(tell):
        targets = ["paper_tables/table8.md", "figures/fig1.pdf", "--cores", "4"]
        options = ["--config", "jobs_per_gpu=1"]
        output = project.snakemake(
            *targets, *GPU_PROFILE, *options, succeeds=False, CUDA_VISIBLE_DEVICES="3,5"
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


def holder(locks, **options):
    """A job in a thread: the event of its start, and the one that ends it."""
    started, done = threading.Event(), threading.Event()

    def job():
        with gpus.claim_gpu(locks, **options) as variables:
            started.gpu = variables["CUDA_VISIBLE_DEVICES"]
            started.set()
            done.wait(60)

    threading.Thread(target=job, daemon=True).start()
    return started, done


def test_jobs_spread_over_the_gpus_and_then_share_them_up_to_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(gpus, "visible_gpus", lambda: ("a", "b"))
    with ExitStack() as stack:
        claims = [stack.enter_context(gpus.claim_gpu(tmp_path, 2)) for _ in range(4)]
        assert [claim["CUDA_VISIBLE_DEVICES"] for claim in claims] == ["a", "b", "a", "b"]
        started, done = holder(tmp_path, jobs_per_gpu=2)
        assert not started.wait(0.3)
    assert started.wait(30)
    done.set()


def test_no_job_starts_beside_or_before_a_more_urgent_one(tmp_path, monkeypatch):
    monkeypatch.setattr(gpus, "visible_gpus", lambda: ("c",))
    with gpus.claim_gpu(tmp_path, 4, priority=2):
        control, end_control = holder(tmp_path, jobs_per_gpu=4, priority=0)
        main, end_main = holder(tmp_path, jobs_per_gpu=4, priority=1)
        with gpus.claim_gpu(tmp_path, 4, priority=2):
            assert not main.wait(0.5)
    assert main.wait(30)
    assert not control.wait(0.5)
    end_main.set()
    assert control.wait(30)
    end_control.set()


def test_the_screen_comes_first_then_the_papers_runs_and_then_the_controls():
    plan = Plan(read_yaml(REPOSITORY / "config.yaml"))
    priorities = Priorities(plan)
    order = {
        (name, run.method): priorities.of_run(run.spec.name)
        for name in ("cifar_screen", "cifar_final", "cifar_period")
        for run in plan.runs([name])
    }
    assert order.pop(("cifar_screen", "kfac")) == 2
    assert order.pop(("cifar_final", "kfac")) == order.pop(("cifar_final", "sgd")) == 1
    assert set(order.values()) == {0}


@pytest.mark.slow
def test_the_server_that_jobs_are_forked_from_never_starts_cuda():
    program = f"""
import importlib, torch
torch._C._cuda_getDeviceCount = torch._C._cuda_init = lambda: exit("CUDA was asked")
for name in {launcher._TRAINING + launcher._REPORTING}:
    importlib.import_module(name)
"""
    variables = os.environ | {"PYTORCH_NVML_BASED_CUDA_CHECK": "1"}
    subprocess.run([sys.executable, "-c", program], env=variables, check=True)
