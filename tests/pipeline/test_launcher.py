"""Jobs are forked from a server that has loaded our modules, and still run what is on disk."""

import os
import shutil
import subprocess
import sys

import pytest
from support.project import REPOSITORY

WITNESS = """
def witness():
    import os
    print(__file__, "loaded by", "the job" if os.getpid() == LOADED_BY else "the server", EDITION)

LOADED_BY, EDITION = __import__("os").getpid(), 1
"""
PROGRAM = """
import sys
from pathlib import Path
sys.path.insert(0, str(Path("src").absolute()))
from effsharp.pipeline import launcher

def witness(log):
    launcher.launch("effsharp.experiments.loop.losses:witness", log)

launcher.preload(training=True)
witness("before.log")
with open("src/effsharp/experiments/loop/losses.py", "a") as file:
    file.write("EDITION = 2")
witness("after.log")
"""


@pytest.fixture
def checkout(tmp_path):
    shutil.copytree(REPOSITORY / "src/effsharp", tmp_path / "src/effsharp")
    (tmp_path / ".snakemake").mkdir()
    return tmp_path


@pytest.mark.slow
def test_a_job_has_the_checkouts_own_code_with_its_latest_edit(checkout):
    edited = checkout / "src/effsharp/experiments/loop/losses.py"
    edited.write_text(edited.read_text() + WITNESS)
    # A fault in a module that these jobs do not need must not stop them.
    (checkout / "src/effsharp/optim/spgd.py").write_text("def")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run([sys.executable, "-c", PROGRAM], cwd=checkout, env=environment, check=True)
    assert (checkout / "before.log").read_text() == f"{edited} loaded by the server 1\n"
    assert (checkout / "after.log").read_text() == f"{edited} loaded by the job 2\n"
