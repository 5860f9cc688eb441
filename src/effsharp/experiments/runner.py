"""Executing one spec into one result file."""

import hashlib
import logging
import platform
import statistics
import subprocess
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import torch

from effsharp.experiments.checkpoint import Checkpoint
from effsharp.experiments.result_file import Result, as_columns, write_result
from effsharp.experiments.run import Run
from effsharp.experiments.sources import run_modules, source_files
from effsharp.experiments.spec import RunSpec
from effsharp.experiments.training import prepare, train
from effsharp.versions import installed_version

_log = logging.getLogger("effsharp")


def execute(spec: RunSpec, checkpoint: Checkpoint | None = None) -> Result:
    saving = 0.0

    def after_epoch(run: Run) -> None:
        nonlocal saving
        # With epochs of milliseconds, saving after each one would take longer than training.
        if checkpoint and saving < 1 + sum(run.wall_seconds.values()) / 4:
            started = time.perf_counter()
            checkpoint.save(run)
            saving += time.perf_counter() - started
        _report_epoch(run)

    run = prepare(spec)
    if checkpoint:
        checkpoint.restore(run)
    status = train(run, after_epoch)
    return Result(
        spec=spec.to_dict(),
        status=status,
        params=sum(p.numel() for p in run.learner.model.parameters() if p.requires_grad),
        records={table: as_columns(rows) for table, rows in run.records.items()},
        cpu_seconds=dict(run.cpu_seconds),
        wall_seconds=dict(run.wall_seconds),
        provenance=_provenance(run),
    )


def execute_to_file(settings: dict[str, Any], path: str) -> None:
    """A run with epochs keeps a checkpoint beside `path` until its result is written."""
    spec = RunSpec.from_dict(settings)
    checkpoint = None
    if spec.has_epochs:
        checkpoint = Checkpoint(Path(path).with_suffix(".checkpoint.pt"), _fingerprint(spec))
    result = execute(spec, checkpoint)
    write_result(result, path)
    if checkpoint:
        checkpoint.path.unlink(missing_ok=True)
    # Snakemake deletes the output of a job that fails, so a full disk must not fail it here.
    with suppress(OSError):
        seconds = sum(result.cpu_seconds.values())
        print(f"{result.status} after {seconds:.2f} CPU seconds: {path}", flush=True)


def _fingerprint(spec: RunSpec) -> str:
    sources = sorted(Path(file).read_bytes() for file in source_files(run_modules(spec)))
    return hashlib.sha256(b"".join([spec.digest.encode(), *sources])).hexdigest()


def _report_epoch(run: Run) -> None:
    length = run.spec.steps_per_epoch
    loss = statistics.fmean(float(row["loss"]) for row in run.records["training"][-length:])
    position = f"epoch {run.step // length} of {run.spec.steps / length:g}"
    seconds = sum(run.wall_seconds.values())
    message = f"{run.spec.name}: {position}, mean loss {loss:.4g}, {seconds:.0f} s"
    _log.info(message, extra={"periodic": True})


def _provenance(run: Run) -> dict[str, Any]:
    if run.spec.device == "cuda":
        device = torch.cuda.get_device_name()
    else:
        device = f"CPU ({platform.machine()}, {torch.backends.cpu.get_cpu_capability()})"
    return {
        "versions": {
            "python": platform.python_version(),
            "torch": str(torch.__version__),
            **{name: installed_version(name) for name in ("effsharp", "asdfghjkl")},
        },
        "device": device,
        "data_source": run.dataset.source,
        "data_checksum": run.dataset.checksum(),
        "commit": _commit(),
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
    }


def _commit() -> str | None:
    """The commit of the checkout that this package runs from, if there is one."""
    checkout = Path(__file__).parents[3]
    if not (checkout / ".git").exists():
        return None
    command = ["git", "-C", str(checkout), "--no-optional-locks"]
    try:
        commit = subprocess.check_output([*command, "rev-parse", "--short=12", "HEAD"], text=True)
        edits = subprocess.check_output([*command, "status", "--porcelain", "src"], text=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return commit.strip() + ("-dirty" if edits else "")
