"""Times the default target when nothing is stale, beside a plain Snakefile with as many jobs.

    python benchmarks/idle.py [--rounds 7]

Call it in a workflow's folder, after a full build.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SNAKEMAKE = str(Path(sys.executable).with_name("snakemake"))
PLAIN = """
rule all:
    input: expand("results/{{n}}.json", n=range({jobs}))

rule run:
    input: "code.txt"
    output: "results/{{n}}.json"
    shell: "touch {{output}}"
"""


def snakemake(folder: Path, *arguments: str) -> str:
    command = [SNAKEMAKE, *arguments, "--cores", "2"]
    # Snakemake's bytecode is cached, and so must ours be.
    variables = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    done = subprocess.run(
        command, cwd=folder, env=variables, capture_output=True, text=True, check=True
    )
    return done.stdout + done.stderr


def idle_seconds(folder: Path) -> float:
    started = time.perf_counter()
    if "Nothing to be done" not in snakemake(folder):
        sys.exit(f"Something in {folder} was stale. It is built now, so call this again.")
    return time.perf_counter() - started


def job_count(folder: Path) -> int:
    """Of the graph that is checked when nothing is stale."""
    return len(re.findall(r"^\s*\d+\[label", snakemake(folder, "--dag"), re.MULTILINE))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds, ours = parser.parse_args().rounds, Path.cwd()
    jobs = job_count(ours)
    with tempfile.TemporaryDirectory() as scratch:
        plain = Path(scratch)
        (plain / "Snakefile").write_text(PLAIN.format(jobs=jobs - 1))
        (plain / "code.txt").touch()
        snakemake(plain, "--scheduler", "greedy", "--max-jobs-per-timespan", "1000/1s")
        pairs = [(idle_seconds(ours), idle_seconds(plain)) for _ in range(rounds)]
    own, other = map(statistics.median, zip(*pairs, strict=True))
    ratios = sorted(a / b for a, b in pairs)
    print(
        f"{jobs:,} jobs: {own:.2f} s against {other:.2f} s for a plain Snakefile. The median ratio "
        f"is {statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})."
    )


if __name__ == "__main__":
    main()
