"""Times a dry run of the default target with the config's seeds multiplied.

python benchmarks/planning.py [FACTOR ...]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from effsharp.experiments.specs.config import read_yaml
from effsharp.pipeline.layout import initialise
from effsharp.pipeline.planning.plan import Plan


def measure(factor: int, folder: Path) -> str:
    initialise(folder)
    config = read_yaml(folder / "config.yaml")
    config["experiments"] = {
        name: {"seeds": [seed + 1000 * copy for copy in range(factor) for seed in own.seeds]}
        for name, own in Plan(config).config.experiments.items()
    }
    (folder / "config.yaml").write_text(yaml.dump(config, sort_keys=False))
    command = [sys.executable, "-m", "snakemake", "--dry-run"]
    with (folder / "plan.txt").open("w") as output:
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
    listing = (folder / "plan.txt").read_text()
    if status:
        sys.exit(listing[-2000:])
    jobs = listing.count("rule run:")
    return (
        f"{factor}×: {len(Plan(config).specs):,} runs in the config, {jobs:,} in the graph, "
        f"{usage.ru_utime + usage.ru_stime:.1f} CPU s, {usage.ru_maxrss / 1e3:.0f} MB"
    )


if __name__ == "__main__":
    for factor in map(int, sys.argv[1:] or [1, 3, 10]):
        with tempfile.TemporaryDirectory() as scratch:
            print(measure(factor, Path(scratch)), flush=True)
