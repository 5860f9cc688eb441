"""Running a test's body in two gloo processes on the loopback interface."""

import atexit
import functools
import multiprocessing
import os
import runpy
import tempfile
import traceback
import warnings
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

import effsharp

_PATIENCE = 240


def on_two_ranks(test):
    """Its parameters must be plain values, and it can take no fixture."""

    @pytest.mark.slow
    @pytest.mark.ranks
    @functools.wraps(test)
    def run(**parameters):
        _, processes, pipes = _workers()
        for pipe in pipes:
            pipe.send((test.__code__.co_filename, test.__name__, parameters))
        reports = [pipe.recv() if pipe.poll(_PATIENCE) else "it hangs" for pipe in pipes]
        if any(reports):
            for process in processes:
                process.kill()
            _workers.cache_clear()
            pytest.fail("\n".join(f"rank {i}: {r}" for i, r in enumerate(reports) if r), False)

    return run


def parallel(model, kind):
    if kind == "ddp":
        return DistributedDataParallel(model)
    for layer in model.children():
        if list(layer.parameters()) and layer is not next(model.children()):
            fully_shard(layer, mesh=mesh())
    return fully_shard(model, mesh=mesh())


@functools.cache
def mesh():
    return init_device_mesh("cpu", (2,))


def shard(data, first):
    """The first rank's examples, or the rest."""
    return tuple(t[first:] if dist.get_rank() else t[:first] for t in data)


def same_on_all(value):
    values = [None] * 2
    dist.all_gather_object(values, value)
    return repr(values[0]) == repr(values[1])


@functools.cache
def _workers():
    context, folder = multiprocessing.get_context("spawn"), tempfile.TemporaryDirectory()
    ends = [context.Pipe() for _ in range(2)]
    processes = [
        context.Process(target=_serve, args=(rank, folder.name, end), daemon=True)
        for rank, (_, end) in enumerate(ends)
    ]
    for process, (_, end) in zip(processes, ends, strict=True):
        process.start()
        end.close()
    atexit.register(folder.cleanup)
    return folder, processes, [own for own, _ in ends]


def _serve(rank, folder, pipe):
    os.environ.update(GLOO_SOCKET_IFNAME="lo", RANK=str(rank), LOCAL_RANK=str(rank))
    os.environ.update(WORLD_SIZE="2", LOCAL_WORLD_SIZE="2", OMP_NUM_THREADS="1")
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT="0")  # trainers want to see them
    os.chdir(folder)
    torch.set_num_threads(1)
    store = dist.FileStore("store", 2)
    dist.init_process_group(
        "gloo", store=store, rank=rank, world_size=2, timeout=timedelta(minutes=1)
    )
    warnings.simplefilter("error", effsharp.ConvergenceWarning)
    warnings.filterwarnings("error", "effsharp's monitor has stopped")
    load = functools.cache(runpy.run_path)
    while True:
        file, name, parameters = pipe.recv()
        try:
            load(file)[name].__wrapped__(**parameters)
            pipe.send(None)
        except BaseException:
            pipe.send(traceback.format_exc())
