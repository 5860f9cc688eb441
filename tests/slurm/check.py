"""Submits a small config through the slurm profile, and reads the accounting. See run.sh."""

import subprocess
import sys
from pathlib import Path

import torch
from support.mirror import serve, write_made_up_images
from support.project import DIGITS, Project

TARGETS = ["table5", "section5_10_timed", "table8_reduced"]
FIELDS = ["JobID", "Partition", "ReqTRES", "Timelimit", "State", "Comment"]


def accounting():
    command = ["sacct", "--allocations", "--noheader", "--parsable2", "--format", ",".join(FIELDS)]
    lines = subprocess.check_output(command, text=True).splitlines()
    print(*lines, sep="\n")
    return [dict(zip(FIELDS, line.split("|"), strict=True)) for line in lines]


def main(folder):
    project = Project(folder)
    write_made_up_images(folder / "data/cifar10.npz")
    project.configure({"experiments": {"scaling": {"seeds": [0]}}})
    # The GPUs are stand-ins, so unless the machine has a real one, its jobs must fail and say why.
    has_cuda = torch.cuda.is_available()
    with serve(DIGITS) as (url, requests):
        project.configure({"downloads": {"mirrors": {"mnist": [url]}}})
        targets = [f"paper_tables/{name}.md" for name in [*TARGETS, "table8"]]
        options = ["--workflow-profile", "slurm", "--latency-wait", "5"]
        options += ["--slurm-init-seconds-before-status-checks", "5"]
        output = project.snakemake(
            *targets, *options, succeeds=has_cuda, EFFSHARP_CPU_PARTITION="cpu"
        )

    jobs = accounting()
    on_gpu = [job for job in jobs if "run_cuda" in job["Comment"]]
    on_cpu = [job for job in jobs if job not in on_gpu]
    cpu_runs = [
        result for result in project.results().values() if result["spec"]["device"] == "cpu"
    ]
    assert all((folder / f"paper_tables/{name}.md").exists() for name in TARGETS), output[-6000:]
    assert len(on_gpu) >= 2
    assert all(job["Partition"] == "gpu" and "gres/gpu=1" in job["ReqTRES"] for job in on_gpu)
    assert all(job["Partition"] == "cpu" and "gpu" not in job["ReqTRES"] for job in on_cpu)
    assert {job["State"] for job in on_cpu} == {"COMPLETED"}
    assert all("mem=" in job["ReqTRES"] and job["Timelimit"][0].isdigit() for job in jobs)
    assert f"{len(cpu_runs)} runs" in output, "a run was executed twice"
    assert 0 < len(on_cpu) < len(cpu_runs), "short runs are not grouped"
    assert len(requests) == len(DIGITS)
    assert not any("download" in job["Comment"] for job in jobs)
    if not has_cuda:
        logs = [path.read_text() for path in folder.glob("logs/runs/cifar10/cuda_*.log")]
        assert len(logs) == len(on_gpu)
        assert all("finds no CUDA device" in log for log in logs)
    print(f"Passed: {len(cpu_runs)} CPU runs in {len(on_cpu)} jobs, and {len(on_gpu)} GPU jobs.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
