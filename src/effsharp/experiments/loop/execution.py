"""Executing one spec into one result file."""

import hashlib
import logging
import math
import statistics
import sysconfig
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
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


def execute(
    spec: RunSpec, checkpoint: Checkpoint | None = None, weights: str | None = None
) -> Result:
    """`weights` is what `train_to_file` has kept of its training, which is then not repeated."""
    start = Checkpoint(Path(weights), _fingerprint(spec.training)) if weights else checkpoint
    run = prepare(spec)
    if start:
        start.restore(run)
    status = train(run, _saving(checkpoint))
    return Result(
        spec=spec.to_dict(),
        status=status,
        params=sum(p.numel() for p in run.learner.model.parameters() if p.requires_grad),
        records={table: as_columns(rows) for table, rows in run.records.items()},
        cpu_seconds=dict(run.cpu_seconds),
        wall_seconds=dict(run.wall_seconds),
        provenance=provenance(run) | ({"weights": weights} if weights else {}),
    )


def execute_to_file(settings: dict[str, Any], path: str, weights: str | None = None) -> None:
    spec = RunSpec.from_dict(settings)
    with _job(spec, path) as checkpoint:
        write_result(result := execute(spec, checkpoint, weights), path)
    # Snakemake deletes the output of a job that fails, so a full disk must not fail it here.
    with suppress(OSError):
        seconds = sum(result.cpu_seconds.values())
        print(f"{result.status} after {seconds:.2f} CPU seconds: {path}", flush=True)


def train_to_file(settings: dict[str, Any], path: str) -> None:
    """Keep the run as a checkpoint at θ_T, or where it has diverged."""
    spec = RunSpec.from_dict(settings)
    with _job(spec, path) as checkpoint:
        run = prepare(spec)
        if checkpoint:
            checkpoint.restore(run)
        train(run, _saving(checkpoint), stops=True)
        Checkpoint(Path(path), _fingerprint(spec)).save(run)


@contextmanager
def _job(spec: RunSpec, path: str) -> Iterator[Checkpoint | None]:
    """A run with epochs keeps a checkpoint beside `path` until that is written."""
    checkpoint = None
    if spec.has_epochs:
        checkpoint = Checkpoint(Path(path).with_suffix(".checkpoint.pt"), _fingerprint(spec))
    try:
        yield checkpoint
    except SystemExit as stop:
        frames = traceback.extract_tb(stop.__traceback__)
        own = [f for f in frames if not f.filename.startswith(("<", *_LIBRARIES))] or frames
        raise InputError(
            f"{own[-1].filename}, line {own[-1].lineno}, exits with {stop.code!r} before the run "
            'is done. Put code that is meant for a script under `if __name__ == "__main__":`.'
        ) from None
    if checkpoint:
        checkpoint.path.unlink(missing_ok=True)


def _saving(checkpoint: Checkpoint | None) -> Callable[[Run], None]:
    # The first epoch is saved at once, so that a disk without room fails the run early.
    last_save = -math.inf

    def after_epoch(run: Run) -> None:
        nonlocal last_save
        if checkpoint and time.monotonic() - last_save >= SECONDS_BETWEEN_CHECKPOINTS:
            checkpoint.save(run)
            last_save = time.monotonic()
        _report_epoch(run)

    return after_epoch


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
