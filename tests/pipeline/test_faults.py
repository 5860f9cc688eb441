"""The workflow when the config is wrong, the data is absent, a job crashes or the user stops it."""

import contextlib
import os
import signal
import time

import psutil
import pytest
from support.mirror import serve
from support.project import Project

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("faults")]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def session_members(leader):
    members = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, ProcessLookupError):
            if os.getsid(process.pid) == leader and process.status() != psutil.STATUS_ZOMBIE:
                members.append(process)
    return members


def test_a_bad_config_stops_before_any_job(project):
    project.configure({"experiments": {"damping": {"methods": {"spgd": {"damping": -1}}}}})
    output = project.snakemake("figures/fig4.pdf", succeeds=False)
    assert "experiments.damping.methods.spgd.damping: Input should be greater than 0" in output
    assert "Traceback" not in output
    assert not (project.root / "results").exists()


def test_without_mnist_the_rest_is_built_and_the_gap_is_named(project):
    project.keep_only("fig1", "fig9", "section5_10", "mnist")
    with serve({}) as (url, requests):
        project.configure({"downloads": {"mirrors": {"mnist": [url]}}})
        ending = project.snakemake("paper").strip().splitlines()[-2:]
        assert ending[0].startswith("Left out: fig9, section5_10")
        assert "the download failed" in ending[1]
        assert "set EFFSHARP_DATA" in ending[1]
        assert (project.root / "figures/fig1.pdf").exists()
        claims = project.csv("paper_tables/claims.csv").set_index("id")
        assert claims.loc["mnist_lead", "evidence"] == "Not run: MNIST was not available."

        assert ending[1] in project.snakemake("figures/fig9.pdf", succeeds=False)
        assert len(requests) == 2

        again = project.snakemake("paper", EFFSHARP_OFFLINE="1")
        assert "Nothing to be done" in again
        assert "Left out: fig9" in again
        refusal = project.snakemake("figures/fig9.pdf", succeeds=False, EFFSHARP_OFFLINE="1")
        assert "set EFFSHARP_DATA" in refusal
        assert len(requests) == 2


def test_without_cifar_its_target_succeeds_and_names_both_gaps(project):
    output = project.snakemake("cifar")
    assert "Left out: fig12_reduced, table6_reduced, table8_reduced.\nCIFAR-10 is not in" in output
    assert "Left out: fig12, table6, table8.\nThese runs need a GPU" in output


def test_a_crash_fails_its_job_with_the_cause_and_the_others_finish(project):
    crash = "\nSettings.build = lambda *arguments: 1 / 0\n"
    with project.edited("src/effsharp/experiments/optimizers/adam.py", crash):
        output = project.snakemake("paper_tables/table4.md", succeeds=False)
    assert output.count("Failed: results/runs/linear_teacher/adam") == 1
    assert "Log: logs/runs/linear_teacher/adam" in output
    assert "2 × ZeroDivisionError" in output
    assert "Error in rule" not in output
    finished = {result["spec"]["optimizer"]["name"] for result in project.results().values()}
    assert finished == {"gd", "spgd", "natural_gradient"}


def test_code_that_ends_the_process_is_blamed(project):
    with project.before_each_run("\nimport os\nos._exit(0)\n"):
        output = project.snakemake("figures/fig4.pdf", succeeds=False)
    assert "Its code ended the process before the job was done." in output
    assert "latency" not in output


@pytest.mark.parametrize("folder", [".", "results"])
def test_a_read_only_folder_is_named(project, folder):
    if os.geteuid() == 0:  # whom no permission stops
        project.command = ["setpriv", "--bounding-set=-dac_override", *project.command]
    (locked := project.root / folder).mkdir(exist_ok=True)
    locked.chmod(0o555)
    output = project.snakemake("figures/fig4.pdf", succeeds=False)
    locked.chmod(0o755)
    assert f"Cannot write in {locked}." in output
    assert "Traceback" not in output


@pytest.mark.parametrize(
    "stop",
    [lambda pid: os.killpg(pid, signal.SIGINT), lambda pid: os.kill(pid, signal.SIGKILL)],
    ids=["ctrl-c", "kill"],
)
def test_the_same_command_carries_on_after_a_stop(project, stop):
    # Once two runs have finished, the next ones hang for as long as the variable is set.
    hang = (
        "\nimport os, pathlib, time\n"
        "if os.environ.get('HANG') and len(list(pathlib.Path('results').rglob('*.json'))) >= 2:\n"
        "    pathlib.Path('hanging').touch()\n"
        "    time.sleep(600)\n"
    )
    command = ("paper_tables/table5.md", "--cores", "1")
    with project.before_each_run(hang):
        process = project.start(*command, HANG="1")
        wait_until((project.root / "hanging").exists)
        assert "LockException" in project.snakemake(*command, succeeds=False)
        stop(process.pid)
        process.communicate(timeout=60)
        wait_until(lambda: not session_members(process.pid), seconds=30)
        before = project.results()
        if process.returncode == -signal.SIGKILL:
            assert "--unlock" in project.snakemake(*command, succeeds=False)
            project.snakemake("--unlock")
        project.snakemake(*command)
    assert len(before) == 2
    assert len(project.results()) == 6
    assert before.items() <= project.results().items()
    assert not list(project.root.rglob("*.partial"))


def test_a_full_disk_loses_no_finished_result(project):
    # The first run can write its result but not its log; the later ones can write neither.
    fill = (
        "\nimport os, pathlib\n"
        "if os.environ.get('FULL'):\n"
        "    full = os.open('/dev/full', os.O_WRONLY)\n"
        "    os.dup2(full, 1), os.dup2(full, 2)\n"
        "    if any(pathlib.Path('results/runs').rglob('*.json')):\n"
        "        os.fsync = lambda descriptor: os.write(full, b'x')\n"
    )
    command = ("paper_tables/table5.md", "--cores", "1")
    with project.before_each_run(fill):
        assert "5 × The disk is full" in project.snakemake(*command, succeeds=False, FULL="1")
    kept = project.results()
    assert len(kept) == 1
    assert not list(project.root.rglob("*.partial"))
    assert ": 5 runs" in project.snakemake(*command)
    assert kept.items() <= project.results().items()
