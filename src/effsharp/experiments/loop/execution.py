"""Executing one spec into one result file."""

import hashlib
import logging
import math
import statistics
import sysconfig
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

from effsharp.errors import InputError
from effsharp.experiments.loop.checkpoint import Checkpoint
from effsharp.experiments.loop.provenance import provenance
from effsharp.experiments.loop.state import Run
from effsharp.experiments.loop.training import prepare, train
from effsharp.experiments.result_file import Result, as_columns, write_result
from effsharp.experiments.sources import run_modules, source_files
from effsharp.experiments.specs.spec import RunSpec

SECONDS_BETWEEN_CHECKPOINTS = 60
_LIBRARIES = sysconfig.get_path("stdlib"), sysconfig.get_path("purelib")
_log = logging.getLogger("effsharp")


def execute(spec: RunSpec, checkpoint: Checkpoint | None = None) -> Result:
    # The first epoch is saved at once, so that a disk without room fails the run early.
    last_save = -math.inf

    def after_epoch(run: Run) -> None:
        nonlocal last_save
        if checkpoint and time.monotonic() - last_save >= SECONDS_BETWEEN_CHECKPOINTS:
            checkpoint.save(run)
            last_save = time.monotonic()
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
        provenance=provenance(run),
    )


def execute_to_file(settings: dict[str, Any], path: str) -> None:
    """A run with epochs keeps a checkpoint beside `path` until its result is written."""
    spec = RunSpec.from_dict(settings)
    checkpoint = None
    if spec.has_epochs:
        checkpoint = Checkpoint(Path(path).with_suffix(".checkpoint.pt"), _fingerprint(spec))
    try:
        result = execute(spec, checkpoint)
    except SystemExit as stop:
        frames = traceback.extract_tb(stop.__traceback__)
        own = [f for f in frames if not f.filename.startswith(("<", *_LIBRARIES))] or frames
        raise InputError(
            f"{own[-1].filename}, line {own[-1].lineno}, exits with {stop.code!r} before the run "
            'is done. Put code that is meant for a script under `if __name__ == "__main__":`.'
        ) from None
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
