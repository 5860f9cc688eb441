"""The training loop. Every run goes through it."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

import torch
from torch import nn

from effsharp.experiments.run import Run

if TYPE_CHECKING:
    from effsharp.experiments.spec import RunSpec

Status = Literal["finished", "diverged"]
LOSSES = {"mse": nn.MSELoss, "cross_entropy": nn.CrossEntropyLoss}
DIVERGENCE_FACTOR = 1e6


def prepare(spec: RunSpec) -> Run:
    """Seed torch once, then draw the data and the model, in that order.

    Draws are made in float32 and converted afterwards, so that both precisions start alike.
    """
    torch.manual_seed(spec.seed)
    dtype = getattr(torch, spec.precision)
    dataset = spec.data.load().to(dtype)
    model = spec.model.build(*spec.data.shape()).to(dtype)
    return Run(spec, dataset, spec.optimizer.build(model, LOSSES[spec.loss](), spec.steps))


def train(run: Run) -> Status:
    """Make T updates, and record L(θ_t) with the CPU time that reached θ_t, for t = 0, ..., T.

    A run has diverged if its loss stops being finite, which ends it, or if it finishes above
    `DIVERGENCE_FACTOR` times its first loss. Spikes that it recovers from do not count.
    """
    observers = {label: probe.attach(run, label) for label, probe in run.spec.probes.items()}
    history = run.records["training"]
    losses = []
    for step in range(run.spec.steps + 1):
        for label, observer in observers.items():
            _observe(run, label, observer.before_update, step)
        seconds = run.cpu_seconds["training"]
        losses.append(_update(run) if step < run.spec.steps else _loss(run))
        history.append({"step": step, "loss": losses[-1], "cpu_seconds": seconds})
        if not math.isfinite(losses[-1]):
            return "diverged"
        if step < run.spec.steps:
            for label, observer in observers.items():
                _observe(run, label, observer.after_update, step)
    return "diverged" if losses[-1] > DIVERGENCE_FACTOR * losses[0] else "finished"


def _update(run: Run) -> float:
    started = time.process_time()
    try:
        return run.learner.step(*run.dataset.train).item()
    except FloatingPointError:
        return math.inf
    finally:
        run.cpu_seconds["training"] += time.process_time() - started


@torch.no_grad()
def _loss(run: Run) -> float:
    x, y = run.dataset.train
    return run.learner.loss_fn(run.learner.model(x), y).item()


def _observe(run: Run, label: str, hook: Callable[[int], None], step: int) -> None:
    """Call a probe on its own clock, and give training its random stream back."""
    started = time.process_time()
    random_state = torch.get_rng_state()
    hook(step)
    torch.set_rng_state(random_state)
    run.cpu_seconds[label] += time.process_time() - started
