"""Clearing the lock that a killed Snakemake leaves behind."""

import fcntl
import os
import shutil
from pathlib import Path


def clear_abandoned_locks(state: Path = Path(".snakemake")) -> None:
    """Remove Snakemake's lock files if no other Snakemake is alive in this folder.

    Each one holds a shared `flock` until it exits, which the kernel releases even after a kill.
    """
    state.mkdir(exist_ok=True)
    descriptor = os.open(state / "alive", os.O_RDWR | os.O_CREAT, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        pass
    except OSError:
        # No flock on this file system, so nothing is known: `snakemake --unlock` still works.
        return
    else:
        shutil.rmtree(state / "locks", ignore_errors=True)
    fcntl.flock(descriptor, fcntl.LOCK_SH)
