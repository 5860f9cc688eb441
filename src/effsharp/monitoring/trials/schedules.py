"""A planned run's schedule: reading it off schedulers, and shrinking it to a trial."""

import inspect
import math
import random
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from torch.optim import Optimizer

from effsharp.curvature.errors import warn
from effsharp.curvature.products.borrowing.holdings import held_by, restore, state_of

Schedule = Callable[[int], float]
_WARM_UP, _SAMPLES = 0.1, 32


def shrunk(schedule: Schedule, steps: int, length: int) -> list[float]:
    """The multiples of the peak rate for a trial of `length` steps.

    Each is the highest of the steps that it stands for.
    Shrinking may lose a short warm-up, so that keeps its own steps, or a tenth of the trial.
    """

    def at(step: int) -> float:
        if not 0 <= (multiple := float(schedule(step))) < math.inf:
            raise ValueError(
                f"schedule({step}) is {multiple}. It must give a multiple of the peak rate, such "
                "as 0.5."
            )
        return multiple

    def highest(step: int) -> float:
        first = step * steps // length
        span = range(first, max((step + 1) * steps // length, first + 1))
        return max(map(at, [span[0], span[-1], *chance.sample(span, min(len(span), _SAMPLES))]))

    chance = random.Random(0)  # evenly spaced steps might all fall in the troughs of a cycle
    warm_up = (max(at(step), (step + 1) / (_WARM_UP * length)) for step in range(length))
    return list(map(min, map(highest, range(length)), warm_up))


def followed(
    optimizer: Optimizer,
    schedulers: Sequence[tuple[Any, int]],
    steps: int,
    advance: Callable[[Any], Any] = lambda scheduler: scheduler.step(),
) -> Schedule:
    """What `schedulers` would do, each stepping once in so many steps. They are left unchanged."""
    groups = optimizer.param_groups
    known = [
        pair for pair in schedulers if "metrics" not in inspect.signature(pair[0].step).parameters
    ]
    if len(known) < len(schedulers):
        warn(
            "What a scheduler that watches a metric will do is not known: the trials leave it out."
        )
    parts = held_by([scheduler for scheduler, _ in known])
    before = state_of([*groups, *(vars(p) for p in parts if hasattr(p, "optimizer"))])
    rates = []
    try:
        for group in groups:  # a scheduler would write into a tensor
            group["lr"] = group["lr"] and float(group["lr"])
        with warnings.catch_warnings(action="ignore"):  # that the optimizer has not stepped
            for step in range(1, steps + 1):
                rates.append([group["lr"] or 0.0 for group in groups])
                for scheduler, period in known:
                    if step % period == 0 and step < steps:
                        advance(scheduler)
    finally:
        restore(before)
    first = next((column for column in zip(*rates, strict=True) if any(column)), None)
    if first is None:
        raise ValueError(
            "the trainer's learning rate is 0 or unset in every step: give it any other"
        )
    peak = max(first)
    return lambda step: first[step] / peak
