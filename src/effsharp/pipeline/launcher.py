"""Running each job in a process of its own, forked from a server that has done the imports.

Importing torch takes longer than most runs. Threads would save that too, but they share torch's
random generator, so results would depend on which jobs overlap.
"""

import errno
import importlib
import logging
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from snakemake.exceptions import WorkflowError
from snakemake.logging import logger

from effsharp.errors import InputError

_PACKAGE = Path(__file__).parents[1]
_TRAINING = [
    "torch._dynamo",
    "torchvision",
    "scipy.linalg",
    "sklearn.datasets",
    "pytorch_optimizer",
    "effsharp.experiments.loop.warm_up",
]
_REPORTING = ["pandas", "scipy.stats", "matplotlib.figure", "matplotlib.backends.backend_pdf"]
_SECONDS_BETWEEN_EPOCH_LINES = 30
_RESERVE_BYTES = 2**16
_DONE = 100  # not 0, with which a user's code may end the process
_ENDINGS = {
    0: "Its code ended the process before the job was done.",
    errno.ENOSPC: "The disk is full. Finished results are kept.",
    -signal.SIGKILL: "It may have run out of memory.",
}

_context = multiprocessing.get_context("forkserver")
_lock = threading.Lock()
# When each of our files had last been changed, before the server read it.
_stamps: dict[str, int | None] = {}


def preload(training: bool) -> None:
    """Choose what the server imports. Takes effect if called before the first job."""
    _stamps.update({file: _stamp(file) for file in map(str, _PACKAGE.rglob("*.py"))})
    if _PACKAGE.parent.name == "src":  # a checkout's own sources, as the server has its own path
        paths = str(_PACKAGE.parent), os.environ.get("PYTHONPATH")
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    # Each child imports the main module again, and that is Snakemake's entry point.
    _context.set_forkserver_preload(
        ["snakemake.cli", __name__, *_REPORTING, *(_TRAINING if training else [])]
    )


def launch(
    function: str, log: object, *arguments: Any, variables: Mapping[str, str] | None = None
) -> None:
    """Call `module:function` in a new process, with its output in `log`.

    `variables` are added to its environment. The server never touches CUDA, which would not
    survive the fork, so a job can still choose its GPU through them.
    """
    # Snakemake counts one core for each job, and NumPy's sums depend on the thread count.
    os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    # Should an import in the server ask whether there is a GPU, this answers without starting CUDA.
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    job = function, str(log), arguments, variables or {}, _stamps
    process = _context.Process(target=_job, args=job, daemon=True)
    try:
        with _room_for_metadata():
            status = _exit_status(process)
    except OSError as error:
        if not _is_full(error):
            raise
        status = errno.ENOSPC
    if status == -signal.SIGINT:
        raise KeyboardInterrupt
    if status != _DONE:
        ending = _ENDINGS.get(status, "")
        if status < 0:
            ending = f"It was ended by {signal.Signals(-status).name}. {ending}"
        # What the job could not write into its log itself.
        logger.info(ending, extra={"ending": {str(log): ending}})
        raise WorkflowError(f"The job failed. Its log is {log}.")


@contextmanager
def _room_for_metadata() -> Iterator[None]:
    """Hold disk space until the job ends: Snakemake discards a result that it cannot record."""
    with tempfile.TemporaryFile(dir=".snakemake", buffering=0) as reserve:
        if reserve.write(bytes(_RESERVE_BYTES)) < _RESERVE_BYTES:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        yield


def _exit_status(process: BaseProcess) -> int:
    # start() polls every other child, and two threads must not both read one exit status.
    with _lock:
        process.start()
    wait([process.sentinel])
    with _lock:
        process.join()
        status = process.exitcode or 0
        process.close()
    return status


def _is_full(error: Exception) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def _stamp(file: str) -> int | None:
    try:
        return Path(file).stat().st_mtime_ns
    except OSError:
        return None


def _forget_edited_code(stamps: Mapping[str, int | None]) -> None:
    """A job runs what is on disk, so after any edit it imports our modules for itself."""
    ours = {
        name: str(module.__file__)
        for name, module in list(sys.modules.items())
        # `InputError` must stay the class that is caught here.
        if name.partition(".")[0] == "effsharp" and name != InputError.__module__
    }
    if any(stamps.get(file, 0) != _stamp(file) for file in ours.values()):
        for name in ours:
            del sys.modules[name]


def _job(
    function: str,
    log: str,
    arguments: tuple[Any, ...],
    variables: Mapping[str, str],
    stamps: Mapping[str, int | None],
) -> None:
    del os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"]  # a job needs the answer of CUDA itself
    os.environ.update(variables)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    module, _, name = function.partition(":")
    status = _DONE
    try:
        _redirect_output(log)
        _forget_edited_code(stamps)
        getattr(importlib.import_module(module), name)(*arguments)
    except Exception as error:
        status = errno.ENOSPC if _is_full(error) else 1
        with suppress(OSError):
            expected = _is_full(error) or isinstance(error, InputError)
            print(error if expected else traceback.format_exc(), file=sys.stderr)
    # Snakemake deletes a failed job's output, so a log that cannot be flushed must not fail it.
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(status)


def _redirect_output(log: str) -> None:
    """Everything goes to the log, and the package's own messages to the terminal as well."""
    terminal = logging.StreamHandler(os.fdopen(os.dup(2), "w"))
    terminal.addFilter(_Pace())
    # On a terminal, clear the progress bar's line first.
    terminal.setFormatter(logging.Formatter("\r\x1b[K" * os.isatty(2) + "%(message)s"))
    messages = logging.getLogger("effsharp")
    messages.setLevel(logging.INFO)
    for handler in (terminal, logging.StreamHandler(sys.stderr)):
        messages.addHandler(handler)
    with Path(log).open("wb") as stream:
        for descriptor in (1, 2):
            os.dup2(stream.fileno(), descriptor)


class _Pace(logging.Filter):
    """Thins out periodic messages, so that only a long job shows any."""

    def __init__(self) -> None:
        self._last = time.monotonic()

    def filter(self, record: logging.LogRecord) -> bool:
        if not getattr(record, "periodic", False):
            return True
        if is_due := time.monotonic() - self._last > _SECONDS_BETWEEN_EPOCH_LINES:
            self._last = time.monotonic()
        return is_due


def _exit_with_parent() -> None:
    """Leave no job behind if Snakemake is killed."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
