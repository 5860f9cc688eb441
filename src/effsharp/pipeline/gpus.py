"""The GPUs of this machine, and giving each job one to itself."""

import fcntl
import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path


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


@contextmanager
def claim_gpu(locks: Path = Path(".snakemake/gpus")) -> Iterator[dict[str, str]]:
    """Wait for a free GPU, and yield the environment that confines a job to it.

    Snakemake only counts GPUs. With none here the job starts anyway, and fails with the reason.
    """
    locks.mkdir(parents=True, exist_ok=True)
    while gpus := visible_gpus():
        for name in gpus:
            with (locks / f"{name.replace('/', '_')}.lock").open("w") as lock:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    continue
                yield {"CUDA_VISIBLE_DEVICES": name}
                return
        time.sleep(1)
    yield {}
