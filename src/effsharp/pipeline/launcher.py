"""Running each job in a process of its own, forked from a server that has done the imports.

Importing torch takes longer than most runs. Threads would save that too, but they share torch's
random generator, so results would depend on which jobs overlap.
"""

import importlib
import logging
import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections.abc import Mapping
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

from snakemake.exceptions import WorkflowError

from effsharp.errors import InputError

# Other libraries only: our own modules load in the job, so it runs what is on disk.
_TRAINING = ["torch", "torch._dynamo", "scipy.linalg", "sklearn.datasets", "pytorch_optimizer"]
_REPORTING = ["pandas", "scipy.stats", "matplotlib.figure", "matplotlib.backends.backend_pdf"]
_LOG_LINES_SHOWN = 12

_context = multiprocessing.get_context("forkserver")
_lock = threading.Lock()


def preload(training: bool) -> None:
    """Choose what the server imports. Takes effect if called before the first job."""
    # Each child imports the main module again, and that is Snakemake's entry point.
    _context.set_forkserver_preload(
        ["snakemake.cli", *_REPORTING, *(_TRAINING if training else [])]
    )


def launch(
    function: str, log: object, *arguments: Any, cuda: Mapping[str, str] | None = None
) -> None:
    """Call `module:function` in a new process, with its output in `log`.

    `cuda` holds the environment variables of a CUDA job. CUDA does not survive a fork, so such a
    job gets a fresh interpreter.
    """
    # Snakemake counts one core for each job, and NumPy's sums depend on the thread count.
    os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    create = _context.Process if cuda is None else multiprocessing.get_context("spawn").Process
    process = create(target=_job, args=(function, str(log), arguments, cuda or {}), daemon=True)
    # start() polls every other child, and two threads must not both read one exit status.
    with _lock:
        process.start()
    wait([process.sentinel])
    with _lock:
        process.join()
        status = process.exitcode
        process.close()
    if status == -signal.SIGINT:
        raise KeyboardInterrupt
    if status:
        raise WorkflowError(_failure(status, Path(str(log))))


def _failure(status: int, log: Path) -> str:
    ending = f"was ended by {signal.Signals(-status).name}" if status < 0 else "failed"
    lines = log.read_text(errors="replace").splitlines() if log.exists() else []
    return "\n".join([f"The job {ending}. Its log is {log}:", *lines[-_LOG_LINES_SHOWN:]])


def _job(function: str, log: str, arguments: tuple[Any, ...], variables: Mapping[str, str]) -> None:
    os.environ.update(variables)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    # Progress goes to the terminal as well as to the log.
    progress = logging.getLogger("effsharp")
    progress.setLevel(logging.INFO)
    for output in (os.fdopen(os.dup(2), "w"), sys.stderr):
        progress.addHandler(logging.StreamHandler(output))
    with Path(log).open("wb") as stream:
        for descriptor in (1, 2):
            os.dup2(stream.fileno(), descriptor)
    module, _, name = function.partition(":")
    try:
        getattr(importlib.import_module(module), name)(*arguments)
    except InputError as error:
        sys.exit(str(error))
    except Exception:
        traceback.print_exc()
        sys.exit(1)


def _exit_with_parent() -> None:
    """Leave no job behind if Snakemake is killed."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
