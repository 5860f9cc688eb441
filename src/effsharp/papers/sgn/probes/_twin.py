"""A second learner that takes the run's own batches, from other data."""

from dataclasses import replace

from torch import nn

from effsharp.experiments.dataset import Examples
from effsharp.experiments.loop.sampling import Batches
from effsharp.experiments.loop.state import Run


def twin_of(run: Run, model: nn.Module, train: Examples) -> Run:
    """`train` has as many examples as the run's, so each step draws the same indices from it."""
    dataset = replace(run.dataset, train=train)
    learner = run.spec.optimizer.build(model, run.learner.loss_fn, run.spec.steps)
    return Run(run.spec, dataset, Batches(dataset, run.spec), learner)
