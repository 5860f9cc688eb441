"""Times the workflow from nothing, in a scratch copy of the project.

    python benchmarks/workflow.py [--cores 2] [--keep DIR] [TARGET ...]

Set EFFSHARP_DATA, or the time includes the download of the data.
"""

import argparse
import contextlib
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

REPOSITORY = Path(__file__).parents[1]
FOLDERS = ("src", "scripts", "workflow", "profiles")


def fresh_copy(folder: Path) -> Path:
    for name in FOLDERS:
        shutil.copytree(REPOSITORY / name, folder / name)
    for name in ("Snakefile", "config.yaml"):
        shutil.copy(REPOSITORY / name, folder)
    return folder


def timed(folder: Path, target: str, cores: int) -> tuple[float, float]:
    """Wall seconds, and the largest resident memory of any one process in GB."""
    command = [str(Path(sys.executable).with_name("snakemake")), target, "--cores", str(cores)]
    started, peak = time.perf_counter(), 0
    with (folder / "snakemake.log").open("a") as log:
        process = psutil.Popen(command, cwd=folder, stdout=log, stderr=log)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, *(p.memory_info().rss for p in [process, *process.children(True)]))
            time.sleep(0.1)
    if process.returncode:
        print((folder / "snakemake.log").read_text()[-4000:])
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - started, peak / 1e9


def bounds_seconds() -> float:
    """The median time of `stability_bounds` on Table V's widest network, on one thread."""
    import torch

    from effsharp.curvature.bounds.matrix_free import stability_bounds
    from effsharp.experiments.loop.training import prepare, train
    from effsharp.experiments.specs.config import read_yaml
    from effsharp.pipeline.planning.plan import Plan

    torch.set_num_threads(1)
    seconds = []
    for planned in Plan(read_yaml(REPOSITORY / "config.yaml")).runs(["scaling"])[-5:]:
        train(run := prepare(planned.spec))
        started = time.perf_counter()
        stability_bounds(*run.objective(), tol=1e-6)
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=["figures/fig4.pdf", "paper"])
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--keep", type=Path, help="build in this new folder, and keep it")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for target in arguments.targets:
            folder = fresh_copy(Path(arguments.keep or scratch, Path(target).stem))
            seconds, memory = timed(folder, target, arguments.cores)
            again, _ = timed(folder, target, arguments.cores)
            print(
                f"{target}: {seconds:.0f} s from nothing, {again:.1f} s when nothing is stale, "
                f"{memory:.2f} GB in the largest process",
                flush=True,
            )
    print(f"stability_bounds at 3,240 parameters: {bounds_seconds():.2f} s")


if __name__ == "__main__":
    main()
