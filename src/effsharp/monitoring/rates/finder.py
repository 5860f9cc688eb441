"""The best peak learning rate for a planned run, from short trials on a copy."""

import time
from contextlib import nullcontext
from typing import Any

import torch
from torch import nn

from effsharp.curvature.devices import own_draws
from effsharp.curvature.errors import require_count, warn
from effsharp.curvature.preconditioners.of_optimizers import Optimizers, as_optimizers
from effsharp.curvature.products.batches import Batch, Data, is_one_batch
from effsharp.curvature.products.forward import Examples
from effsharp.curvature.products.losses import Loss, LossFunction, Reduction
from effsharp.curvature.progress import Progress
from effsharp.curvature.ranks import Group, Ranks
from effsharp.monitoring.rates.advice import RateAdvice
from effsharp.monitoring.rates.forecast import forecast
from effsharp.monitoring.rates.search import LEAST_BUDGET, longest_trial, search
from effsharp.monitoring.trials.feed import Reader, supply_of
from effsharp.monitoring.trials.loan import training_mode
from effsharp.monitoring.trials.loop import Clip, Loop
from effsharp.monitoring.trials.runs import Runs
from effsharp.monitoring.trials.schedules import Schedule

_LEAST_DEFAULT_BUDGET = 150
_LEAST_HELD_OUT, _MOST_HELD_OUT = 8, 128


def find_lr(
    model: nn.Module,
    loss_fn: LossFunction,
    train_data: Data,
    optimizer: Optimizers,
    batch_size: int | None = None,
    steps: int = 2000,
    schedule: Schedule | None = None,
    validation: Data | None = None,
    *,
    budget: int | None = None,
    accumulate: int = 1,
    clip: Clip = None,
    autocast: torch.dtype | None = None,
    seed: int = 0,
    reduction: Reduction = None,
    examples: Examples = None,
    group: Group = None,
) -> RateAdvice:
    """The best peak rate for a run of `steps`, and the rate that would ruin it.

    A copy of the model trains briefly at a few rates. Nothing is left changed.

    Args:
        batch_size: The examples of one pass in one process. By default, the data's own batches.
        schedule: The multiple of the peak rate at each step from 0. By default it is 1.
        validation: The data that judges the trials. By default some training data is held out.
        budget: The optimizer steps to spend. By default `steps`, or 150 if that is more.
        accumulate: The batches in a step.
        clip: The `max_norm` of `clip_grad_norm_`, or a function that clips the given parameters.
        autocast: The dtype of mixed precision. Under float16 the loss is scaled.
        reduction, examples: As for `effective_sharpness`.
        group: The processes that train together, each with its own data. All get one answer.
    """
    with (ranks := Ranks(group)).together():
        if batch_size is None and is_one_batch(train_data):
            raise ValueError("train_data is not in batches, so pass batch_size")
        loss, optimizers = Loss(loss_fn, reduction), as_optimizers(optimizer)
        loop = Loop(model, loss, optimizers, accumulate, clip, autocast, examples, ranks)
        with nullcontext() if model.training else training_mode(model):
            return advise(loop, train_data, batch_size, steps, schedule, validation, budget, seed)


def advise(
    loop: Loop,
    data: Data,
    batch_size: int | None,
    steps: int,
    schedule: Schedule | None,
    validation: Data | None,
    budget: int | None,
    seed: int,
    read: Reader = Batch.of,
) -> RateAdvice:
    """Use inside `loop.ranks.together()`."""
    began = time.monotonic()
    require_count(steps=steps)
    budget = max(steps, _LEAST_DEFAULT_BUDGET) if budget is None else budget
    require_count(budget=budget, batch_size=1 if batch_size is None else batch_size)
    if not (schedule is None or callable(schedule)):
        raise TypeError(
            "schedule must be a function from the step to a multiple of the peak rate, as for "
            f"LambdaLR, got {type(schedule).__name__}"
        )
    loop.ranks.require_same(steps=steps, budget=budget, seed=seed)
    if budget < LEAST_BUDGET:
        reason = f"The budget cannot decide: it is {budget} steps, and the least is {LEAST_BUDGET}."
        return _announced(RateAdvice(reason=reason, steps=steps))
    trained = longest_trial(steps, budget) * loop.accumulate
    held = min(max(trained // 2, _LEAST_HELD_OUT), _MOST_HELD_OUT)
    with own_draws(loop.device, seed):
        supply = supply_of(data, batch_size, trained + held, read, loop.examples)
        if validation is None:
            supply, judges = supply.split(held, seed)
        else:
            size = round(supply.size) if is_one_batch(validation) else None
            judges = supply_of(validation, size, held, read, loop.examples)
        held_out = judges.sample(held, seed)
    with Progress("Finding the rate", "steps", budget, is_whole=True) as progress:
        runs = Runs(loop, supply, held_out, seed, progress)
        evidence = search(runs, schedule or _constant, steps, budget)
    epochs = loop.ranks.each(loop.accumulate * supply.count / len(supply.units))[0]
    is_lion = any("Lion" in type(each).__name__ for each in loop.optimizers)
    trials = [*evidence.trials, *evidence.scouts]
    spent: dict[str, Any] = {"spent": runs.steps, "passes": runs.passes}
    spent["seconds"] = time.monotonic() - began
    advice = RateAdvice(
        **vars(forecast(evidence, steps, epochs, is_lion)),
        **loop.ranks.gather(spent)[0],
        steps=steps,
        baseline=min(evidence.start.loss, evidence.blind.loss),
        trials=tuple(sorted((each.rate, each.steps, each.loss) for each in trials)),
    )
    return _announced(advice)


def _constant(_: int) -> float:
    return 1.0


def _announced(advice: RateAdvice) -> RateAdvice:
    """A script that goes straight on to use `best` should hear why it is NaN."""
    if advice.reason:
        warn(f"find_lr has no answer. {advice.reason}", RuntimeWarning)
    return advice
