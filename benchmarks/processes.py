"""Time and memory of a measurement in two processes, beside one. Prints Markdown.

Needs Linux, two idle cores, and MNIST in data/ or under EFFSHARP_DATA.
"""

import os
import statistics
import tempfile
import time
from functools import partial

import torch
import torch.distributed as dist
from peers_setup import LOSS, header, mlp, mnist, peak_memory, reset_peak_memory, row, summary
from torch import nn
from torch.distributed.fsdp import fully_shard

import effsharp

ROUNDS, EXAMPLES, BATCH = 7, 60_000, 2000


def speed(rank: int) -> None:
    """Wall time. The two ways take turns, and the second rank idles while the first is alone."""
    x, y = mnist(EXAMPLES)
    batches = list(zip(x.split(BATCH), y.split(BATCH), strict=True))
    model = mlp(batches[0], steps=50)
    solve = partial(effsharp.sharpness, model, LOSS)
    ways = {
        "1": lambda: None if rank else solve(batches),
        "2": lambda: solve(batches[rank::2], group=dist.group.WORLD),
    }
    seconds, found = {name: [] for name in ways}, {}
    for _ in range(ROUNDS + 1):
        for name, way in ways.items():
            dist.barrier()
            started = time.perf_counter()
            found[name] = way()
            seconds[name].append(time.perf_counter() - started)
    if rank == 0:
        header("Processes", "λ_max(H)", "Products", "Wall s, median (range)", "Speed-up")
        for name, (_, *laps) in seconds.items():
            gain = statistics.median(seconds["1"][1:]) / statistics.median(laps)
            row(name, f"{found[name].value:.6g}", found[name].products, summary(laps), gain)


def memory(rank: int) -> None:
    """The peak of resident memory, beyond the model, in a solve that is forced to take 24 steps."""
    if rank == 0:
        header("Weights", "Products", "Peak MB of rank 0")
    for is_sharded in (False, True):
        torch.manual_seed(0)
        model = nn.Sequential(*(nn.Sequential(nn.Linear(512, 512), nn.Tanh()) for _ in range(32)))
        data = torch.randn(8, 512), torch.randn(8, 512)
        for part in [*model, model] if is_sharded else []:
            fully_shard(part)
        operator = partial(effsharp.Curvature, model, nn.MSELoss(), data, group=dist.group.WORLD)
        operator().largest(tol=0.5)  # loads the code
        before = reset_peak_memory()
        found = operator().largest(tol=1e-9, max_steps=24)[0]
        if rank == 0:
            row("FSDP2" if is_sharded else "copied", found.products, peak_memory() - before)


def main(rank: int, folder: str) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    speed(rank)
    memory(rank)
    dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        torch.multiprocessing.spawn(main, (scratch,), nprocs=2)
