"""Each reach into Snakemake, on a Snakefile of a few lines. A failure means that it has changed."""

import inspect
import re

import pytest
from support.project import REPOSITORY, Folder

from effsharp.pipeline import internals

pytestmark = pytest.mark.slow
RULES = """
rule all:
    input: expand("{n}.txt", n=range(4))

rule one:
    output: "{n}.txt"
    group: lambda w: GROUP(w)
    resources: runtime=7, gpu=1
    shell: "touch {output}"
"""


@pytest.fixture
def snakemake(tmp_path):
    def run(before="", after="", *arguments, succeeds=True):
        opening = "from effsharp.pipeline.internals import *\nGROUP = lambda w: None\n"
        (tmp_path / "Snakefile").write_text(f"{opening}{before}\n{RULES}\n{after}\n")
        return Folder(tmp_path).snakemake(*arguments, "--cores", "2", succeeds=succeeds)

    return run


def test_each_function_has_a_test_here():
    functions = inspect.getmembers(internals, inspect.isfunction)
    own = {f"test_{name}" for name, f in functions if f.__module__ == internals.__name__}
    assert own <= globals().keys()


def test_no_other_file_reads_snakemakes_objects():
    files = [*REPOSITORY.glob("src/**/*.py"), *REPOSITORY.glob("workflow/rules/*.smk")]
    reach = re.compile(r"\b(workflow|dag)\.(?!basedir|current_basedir)[a-z_]+")
    assert [file.name for file in files if reach.search(file.read_text())] == ["internals.py"]


def test_is_main_process(snakemake):
    job = "rule spawned:\n    output: 'x'\n    run: open('x', 'w')"
    output = snakemake("print('main:', is_main_process(workflow))", job, "x")
    assert set(re.findall(r"main: (\w+)", output)) == {"True", "False"}


def test_typed_config(snakemake, tmp_path):
    (tmp_path / "a.yaml").write_text("filed: 1")
    options = "-n", "--configfile", "a.yaml", "--config", "typed=2"
    assert "{'typed': 2}" in snakemake("print(typed_config(workflow))", "", *options)


@pytest.mark.parametrize(
    "flags", [[], ["--forceall"], ["--forcerun", "one"], ["-R", "0.txt"], ["-f"]]
)
def test_is_forcing(snakemake, flags):
    output = snakemake("", "onstart: print('forcing:', is_forcing(workflow))", *flags)
    assert f"forcing: {bool(flags)}" in output


def test_pending_jobs(snakemake):
    snakemake("", "", "0.txt", "1.txt", "2.txt")
    output = snakemake("", "onstart: print(sorted(pending_jobs(workflow.dag)))")
    assert "[('all', []), ('one', ['3.txt'])]" in output


def test_pending_rules(snakemake):
    assert "due: {'one'}" in snakemake(
        "", "onstart: print('due:', pending_rules(workflow))", "0.txt"
    )


def test_snakefile_global(snakemake):
    output = snakemake("X = 6 * 7", "onstart: print('X:', snakefile_global(workflow.dag, 'X'))")
    assert "X: 42" in output


def test_fixed_group(snakemake):
    group = "GROUP = lambda w: fixed_group(workflow, 'short', lambda size: int(w.n) // size)"
    options = "-n", "--executor", "slurm", "--jobs", "4", "--group-components", "short=2"
    assert sorted(re.findall(r"Group job (\w+)", snakemake(group, "", *options))) == [
        "short0",
        "short1",
    ]


def test_cap_resources(snakemake):
    cap = "cap_resources(workflow, {'gpu': 1, 'disk': 5})"
    provided = re.search("Provided resources: (.*)", snakemake(cap, "", "--resources", "disk=9"))
    assert re.search(r"gpu=\D*1", provided[1])
    assert re.search(r"disk\w*=\D*9", provided[1])


def test_lift_rate_limit(snakemake):
    limiter = "print('limit:', workflow.scheduler.job_rate_limiter is not None)"
    output = snakemake("", f"onstart:\n    {limiter}\n    lift_rate_limit(workflow)\n    {limiter}")
    assert re.findall(r"limit: (\w+)", output) == ["True", "False"]


def test_is_building(snakemake):
    asking = "import atexit\natexit.register(lambda: print('building:', is_building(workflow)))"
    assert "building: True" in snakemake(asking)
    assert "building: True" in snakemake(asking, "", "--dry-run")
    assert "building: False" in snakemake(asking, "", "--report")
