"""Our profiles beside a site's, and beside the flags that replace a profile's keys."""

import re

import pytest
from support.mirror import write_made_up_images
from support.project import Project

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("gpus")]
SITE = "default-resources: {slurm_account: physics, slurm_partition: short, mem_mb: 700}\n"


@pytest.fixture
def project(tmp_path):
    write_made_up_images(tmp_path / "data/cifar10.npz")
    (tmp_path / "site").mkdir()
    (tmp_path / "site/config.yaml").write_text(SITE)
    return Project(tmp_path)


def planned(project, *arguments):
    """The resources of each rule's jobs, and the whole output."""
    output = project.snakemake("--dry-run", *arguments)
    jobs = re.findall(r"rule (\w+):\n(?: +.*\n)*? +resources: (.*)", output)
    return {rule: dict(pair.split("=") for pair in text.split(", ")) for rule, text in jobs}, output


@pytest.mark.parametrize("ours", ["default", "gpu", "slurm"])
def test_a_sites_account_and_partition_are_kept(project, ours):
    options = [] if ours == "default" else ["--workflow-profile", ours]
    jobs, _ = planned(project, "quick", "cifar", "--profile", "site", *options)
    assert {job["slurm_account"] for job in jobs.values()} == {"physics"}
    assert (jobs["run"]["slurm_partition"], jobs["run"]["mem_mb"]) == ("short", "2000")
    assert jobs["code"]["mem_mb"] == "700"
    if ours != "default":
        assert jobs["run_cuda"]["slurm_partition"] == {"gpu": "short", "slurm": "gpu"}[ours]


def test_without_a_site_variables_name_both_partitions(project):
    project.environment["EFFSHARP_CPU_PARTITION"] = "cpu"
    jobs, _ = planned(project, "quick", "cifar", "--workflow-profile", "slurm")
    assert [jobs[rule]["slurm_partition"] for rule in ("run", "run_cuda")] == ["cpu", "gpu"]


@pytest.mark.parametrize("ours", ["gpu", "slurm"])
def test_config_on_the_command_line_keeps_cuda_on(project, ours):
    jobs, output = planned(project, "cifar", "--workflow-profile", ours, "--config", "other=1")
    assert jobs["run_cuda"]["gpu"] == "1"
    assert "unknown key 'other'" in output


def test_config_on_the_command_line_can_still_turn_cuda_off(project):
    jobs, _ = planned(project, "cifar", "--workflow-profile", "gpu", "--config", "cuda=false")
    assert "run" in jobs
    assert "run_cuda" not in jobs


@pytest.mark.parametrize(("typed", "cap"), [("mem_mb=9000", 2 * 4), ("gpu=3", 3)])
def test_resources_on_the_command_line_keep_the_cap_on_gpus(project, typed, cap):
    options = ["--workflow-profile", "gpu", "--resources", typed]
    project.snakemake("paper_tables/table3.md", *options, CUDA_VISIBLE_DEVICES="0,1")
    (log,) = project.root.glob(".snakemake/log/*.log")
    assert re.search(rf"Provided resources: .*gpu=\D*{cap}\b", log.read_text())
