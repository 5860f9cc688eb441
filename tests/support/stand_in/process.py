"""Running a test's body in a process that has the stand-in accelerator. It imports no torch."""

import ctypes
import functools
import importlib
import multiprocessing
import os
import runpy
import subprocess
import tempfile
import traceback
import warnings
from pathlib import Path

import pytest

_PATIENCE = 400


def on_stand_in(name):
    """As the device "second" or "cuda". Parameters must be plain values, and none a fixture."""

    def decorate(test):
        @pytest.mark.slow
        @pytest.mark.xdist_group(name)
        @functools.wraps(test)
        def run(**parameters):
            process, pipe = _worker(name)
            pipe.send((test.__code__.co_filename, test.__name__, parameters))
            try:
                report = pipe.recv() if pipe.poll(_PATIENCE) else "it hangs"
            except EOFError:
                report = "the process has died"
            if report in ("it hangs", "the process has died"):
                process.kill()
                _worker.cache_clear()
            if report == "no CUDA build":
                pytest.skip("the stand-in needs a CUDA build of torch, and no GPU, to be 'cuda'")
            if report:
                pytest.fail(report, False)

        return run

    return decorate


def state():
    """The stand-in's, from inside a test."""
    return importlib.import_module("support.stand_in.device").STATE


def waits(work):
    """How often the host waits for the device meanwhile."""
    state().syncs.clear()
    work()
    return state().syncs.total()


@functools.cache
def _worker(name):
    context = multiprocessing.get_context("spawn")
    own, end = context.Pipe()
    (process := context.Process(target=_serve, args=(name, end), daemon=True)).start()
    end.close()
    return process, own


def _serve(name, pipe):
    os.environ.update(STAND_IN=name, OMP_NUM_THREADS="1")
    with tempfile.TemporaryDirectory() as folder:
        if name == "cuda":  # before torch is loaded
            source, library = Path(__file__).with_name("no_streams.c"), f"{folder}/no_streams.so"
            subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
            ctypes.CDLL(library, ctypes.RTLD_GLOBAL)
    torch = importlib.import_module("torch")
    while name == "cuda" and (torch.cuda.is_available() or not torch.version.cuda):
        pipe.recv()
        pipe.send("no CUDA build")
    importlib.import_module(f"support.stand_in.{'as_cuda' if name == 'cuda' else 'device'}")
    warnings.simplefilter("error", importlib.import_module("effsharp").ConvergenceWarning)
    warnings.filterwarnings("error", "effsharp's monitor has stopped")
    load, home = functools.cache(runpy.run_path), Path.cwd()
    while True:
        file, test, parameters = pipe.recv()
        state().refuse_float64, state().on_sync = False, None
        torch.set_default_device(None)
        torch.manual_seed(0)
        with tempfile.TemporaryDirectory() as folder:
            try:
                body = load(file)[test].__wrapped__
                os.chdir(folder)
                body(**parameters)
                pipe.send(None)
            except BaseException:
                pipe.send(traceback.format_exc())
            os.chdir(home)
