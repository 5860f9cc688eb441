"""The GPUs of this machine, and giving each job a place on one."""

import os
import shutil
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

_SECONDS_BETWEEN_TRIES = 0.2


@cache
def visible_gpus() -> tuple[str, ...]:
    """Names that CUDA_VISIBLE_DEVICES accepts, found without loading torch."""
    if (chosen := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return tuple(name for name in chosen.replace(" ", "").split(",") if name not in ("", "-1"))
    if shutil.which("nvidia-smi") is None:
        return ()
    command = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    listing = subprocess.run(command, capture_output=True, text=True, check=False)
    return () if listing.returncode else tuple(listing.stdout.split())


@dataclass(eq=False)
class _Claim:
    priority: int
    gpu: str | None = None
    """None while it waits."""


_claims: list[_Claim] = []
_guard = threading.Lock()


@contextmanager
def claim_gpu(
    locks: Path = Path(".snakemake/gpus"), jobs_per_gpu: int = 1, priority: int = 0
) -> Iterator[dict[str, str]]:
    """Wait for a place on a GPU, and yield the environment that confines a job to it.

    Snakemake only counts GPUs. With none here the job starts anyway, and fails with the reason.
    """
    if not visible_gpus():
        yield {}
        return
    locks.mkdir(parents=True, exist_ok=True)
    claim = _Claim(priority)
    with _guard:
        _claims.append(claim)
    try:
        with ExitStack() as held:
            while (gpu := _take_place(claim, locks, jobs_per_gpu, held)) is None:
                time.sleep(_SECONDS_BETWEEN_TRIES)
            yield {"CUDA_VISIBLE_DEVICES": gpu}
    finally:
        with _guard:
            _claims.remove(claim)


def _take_place(claim: _Claim, locks: Path, places: int, held: ExitStack) -> str | None:
    """On the least busy GPU. Sharing slows a job, so none starts beside a more urgent one."""
    with _guard:
        reserved = {other.gpu for other in _claims if other.priority > claim.priority}
        if None in reserved:
            return None
        busy = [other.gpu for other in _claims]
        for gpu in sorted((g for g in visible_gpus() if g not in reserved), key=busy.count):
            for place in range(places):
                # A file lock, so that another Snakemake in this folder counts too.
                with suppress(Timeout):
                    held.enter_context(FileLock(locks / f"{gpu.replace('/', '_')}.{place}.lock", 0))
                    claim.gpu = gpu
                    return gpu
    return None
