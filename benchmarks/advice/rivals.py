"""Other ways to choose a learning rate. Each gives its rate, and the steps that it spent."""

import copy
import itertools
import logging
import math
import tempfile
from dataclasses import replace
from typing import Any

import lightning
import numpy as np
import pytorch_optimizer
import torch
from lightning.pytorch.tuner import Tuner
from torch.utils.data import DataLoader, TensorDataset

from benchmarks.advice.job import Job
from benchmarks.advice.sweep import FIRST_RATES, JOBS, PRETRAINED, RATIO, SETS, Sweep

logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
_RUNGS, _JUDGED_ON = (8, 4, 2), 256


def constant(name: str, optimizer: str) -> float:
    """The rate with the least mean regret on all other jobs that are as pretrained as this one."""
    others = [job for job in JOBS if job != name and (job in PRETRAINED) == (name in PRETRAINED)]
    others = [job for job in others if job not in SETS["unseen"]]
    rates = FIRST_RATES[optimizer] * RATIO ** np.arange(-8.0, 8)

    def regrets(sweep: Sweep) -> Any:
        known = sorted(sweep.losses)
        values = [min(sweep.regret(sweep.losses[rate]), 1) for rate in known]
        # Below a sweep, a hundredth of its lowest rate is taken to gain nothing.
        return np.interp(np.log(rates), np.log([known[0] / 100, *known]), [1, *values], right=1)

    return rates[sum(regrets(Sweep.stored(job, optimizer)) for job in others).argmin()]


def tuner(job: Job, optimizer: str) -> tuple[float, int]:
    """Lightning's range test, with its defaults."""

    class Module(lightning.LightningModule):
        def __init__(self) -> None:
            super().__init__()
            self.model, self.lr = job.model.train(), 1e-3

        def training_step(self, batch: Any) -> Any:
            return job.loss_fn(self.model(batch[0]), batch[1])

        def configure_optimizers(self) -> Any:
            return job.optimizer(optimizer, self.lr)

    torch.manual_seed(0)
    loader = DataLoader(TensorDataset(*job.train), job.batch_size, shuffle=True, drop_last=True)
    quiet: Any = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar"], False)
    with tempfile.TemporaryDirectory() as folder:
        options = {"default_root_dir": folder, "gradient_clip_val": job.clip, "max_epochs": -1}
        found = Tuner(lightning.Trainer(**options, **quiet)).lr_find(Module(), loader)
    assert found is not None
    return found.suggestion() or math.nan, len(found.results["lr"])


def halving(job: Job, optimizer: str, centre: float, budget: int) -> tuple[float, int]:
    """Eight rates of the sweep's grid around `centre`, of which the better half goes on.

    Each round has a third of the budget, and the schedule ends with the last.
    """
    lengths = [budget // (len(_RUNGS) * count) for count in _RUNGS]
    held_out: Any = tuple(part[:_JUDGED_ON] for part in job.held_out)
    runs = []
    for rate in centre * RATIO ** np.arange(-4.0, 4):
        own = replace(job, model=copy.deepcopy(job.model), steps=sum(lengths), held_out=held_out)
        runs.append((rate, own, own.run(own.optimizer(optimizer, rate), seed=1)))
    for count, length in zip(_RUNGS, lengths, strict=True):
        for *_, steps in runs:
            list(itertools.islice(steps, length))
        runs = sorted(runs, key=lambda run: run[1].held_out_loss())[: count // 2]
    return runs[0][0], int(np.dot(_RUNGS, lengths))


def prodigy_loss(job: Job, is_guarded: bool) -> float:
    """It needs no rate, so this is the final loss of the job's own run under it."""
    weights = [p for p in job.model.parameters() if p.requires_grad]
    options = {"bias_correction": is_guarded, "safeguard_warmup": is_guarded}
    list(job.run(pytorch_optimizer.Prodigy(weights, **options)))
    return job.held_out_loss()
