"""What the monitor costs in time and memory, on MiniLM with all its weights trained.

    python -m benchmarks.advice.cost [default|eigenvalues]

Each run has a process of its own. Keep the machine idle, as the clocks are compared.
"""

import hashlib
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from typing import Any

import lightning
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader
from transformers import Trainer, TrainingArguments

import effsharp
from benchmarks.advice.job import Job
from benchmarks.advice.records import Record, show
from benchmarks.advice.sweep import build
from effsharp.callbacks import HuggingFaceMonitor, LightningMonitor

RATE = 1e-4


def _examples(job: Job) -> list[dict[str, Tensor]]:
    return [{"input_ids": x, "labels": y} for x, y in zip(*job.train, strict=True)]


def trainer(job: Job, options: Record | None) -> Any:
    callbacks = [] if options is None else [HuggingFaceMonitor(**options)]
    with tempfile.TemporaryDirectory() as folder:
        settings = {"learning_rate": RATE, "max_steps": job.steps, "warmup_steps": job.steps // 10}
        settings |= {"per_device_train_batch_size": job.batch_size, "save_strategy": "no"}
        args = TrainingArguments(folder, disable_tqdm=True, **settings)
        run = Trainer(job.model, args, train_dataset=_examples(job), callbacks=callbacks)
        run.callback_handler.callbacks.pop()  # which prints
        run.train()
    return callbacks[0].monitor if callbacks else None


class _Module(lightning.LightningModule):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model.train()

    def training_step(self, batch: dict[str, Tensor]) -> Tensor:
        return self.model(**batch).loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), RATE, fused=True)


def lightning_trainer(job: Job, options: Record | None) -> Any:
    callbacks: Any = [] if options is None else [LightningMonitor(**options)]
    quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar"], False)
    run = lightning.Trainer(max_steps=job.steps, callbacks=callbacks.copy(), **quiet)
    run.fit(_Module(job.model), DataLoader(_examples(job), job.batch_size, shuffle=True))
    return callbacks[0].monitor if callbacks else None


def plain_loop(job: Job, options: Record | None) -> Any:
    optimizer, monitor = job.optimizer("adamw", RATE), None
    if options is not None:
        monitor = effsharp.Monitor(job.model, job.loss_fn, job.probe(2), optimizer, **options)
    list(job.run(optimizer))
    return monitor


def _clocked(spent: list[float]) -> None:
    """Two runs differ by some percent anyway, so the monitor's two hooks are timed too."""

    def timed(hook: Any, *arguments: Any) -> None:
        started = time.perf_counter()
        hook(*arguments)
        spent.append(time.perf_counter() - started)

    before, after = effsharp.Monitor._before_step, effsharp.Monitor._after_step
    effsharp.Monitor._before_step = lambda *arguments: timed(before, *arguments)
    effsharp.Monitor._after_step = lambda *arguments: timed(after, *arguments)


def _run(loop: Any, steps: int, options: Record | None) -> Record:
    (job := build("minilm")).steps = steps
    torch.set_num_threads(int(os.environ.get("OMP_NUM_THREADS", 2)))
    for p in job.model.parameters():  # which may still lie in their file
        p.data = p.data.clone()
    _clocked(spent := list[float]())
    started = time.perf_counter()
    monitor = loop(job, options)
    seconds = time.perf_counter() - started
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    digest = hashlib.sha256()
    for p in job.model.parameters():
        digest.update(p.detach().numpy())
    copies = peak / sum(p.nbytes for p in job.model.parameters())
    rows = len(monitor.rows) if monitor else 0
    found = {"seconds": seconds, "copies": copies, "weights": digest.hexdigest(), "rows": rows}
    return found | {"share": sum(spent) / (seconds - sum(spent))}


def _compare(name: str, loop: Any, steps: int, options: Record) -> Record:
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        plain, watched = (pool.apply(_run, (loop, steps, own)) for own in (None, options))
    return {
        "Run": name,
        "Steps": steps,
        "Rows": watched["rows"],
        "Seconds without": f"{plain['seconds']:.1f}",
        "With": f"{watched['seconds']:.1f}",
        "Added by its hooks": f"{watched['share']:.1%}",
        "More copies": f"{watched['copies'] - plain['copies']:.1f}",
        "Bit-identical": plain["weights"] == watched["weights"],
    }


SECTIONS: dict[str, list[Any]] = {
    "default": [
        ("HuggingFaceMonitor()", trainer, 200, {}),
        ("LightningMonitor()", lightning_trainer, 200, {}),
    ],
    "eigenvalues": [
        (
            "HuggingFaceMonitor(every=5, probe_batches=2)",
            trainer,
            6,
            {"every": 5, "probe_batches": 2},
        ),
        ("Monitor(every=5)", plain_loop, 6, {"every": 5}),
    ],
}

if __name__ == "__main__":
    for section in sys.argv[1:] or SECTIONS:
        show([_compare(*run) for run in SECTIONS[section]])
