"""The largest learning rate that does no harm, by trial."""

import math
import statistics

from torch import nn

from effsharp.curvature.devices import own_draws
from effsharp.curvature.errors import require_count, require_positive, warn
from effsharp.curvature.preconditioners.of_optimizers import Optimizers, as_optimizers
from effsharp.curvature.products.batches import Data
from effsharp.curvature.products.forward import Examples
from effsharp.curvature.products.losses import Loss, LossFunction, Reduction
from effsharp.curvature.progress import Progress
from effsharp.monitoring.rates.curve import RUINOUS, Curve, baseline_of, blind_reading, is_below
from effsharp.monitoring.rates.glances import glance, harm_curve
from effsharp.monitoring.trials.feed import supply_of
from effsharp.monitoring.trials.loop import Clip, Loop
from effsharp.monitoring.trials.runs import Outcome, Runs

_PROBE_BATCHES, _GLANCE_STEPS, _GLANCE_BUDGET = 8, 4, 50
_STRIDE, _MAX_STRIDES = 4.0, 10


def rehearse(
    model: nn.Module,
    loss_fn: LossFunction,
    train_data: Data,
    optimizer: Optimizers,
    batch_size: int,
    *,
    probe_data: Data | None = None,
    steps: int = 20,
    orders: int = 1,
    tol: float = 1.0,
    clip: Clip = None,
    seed: int = 0,
    reduction: Reduction = None,
    examples: Examples = None,
) -> float:
    """The constant learning rate at which `steps` steps from here lose half of the gain.

    The gain is the baseline less the least loss on `probe_data` of the rates tried. Bisection
    brackets the rate to a relative `tol`, and the median over `orders` batch orders decides. It is
    infinite if no rate does harm, and NaN if all do. Nothing is left changed.

    Args:
        probe_data: By default, eight batches of the training examples.
        clip: The `max_norm` of `clip_grad_norm_`, if the loop clips.
        reduction, examples: As for `effective_sharpness`.
    """
    require_count(batch_size=batch_size, steps=steps, orders=orders)
    require_positive(tol=tol)
    optimizers = as_optimizers(optimizer)
    loop = Loop(model, Loss(loss_fn, reduction), optimizers, clip=clip, examples=examples)
    with own_draws(loop.device, seed):
        judges = supply = supply_of(
            train_data, batch_size, steps + _PROBE_BATCHES, examples=examples
        )
        if supply.count > len(supply.units):
            total = len(supply.units) * supply.size / supply.count
            raise ValueError(f"batch_size is {batch_size}, with {total:.0f} training examples")
        if probe_data is not None:
            judges = supply_of(probe_data, batch_size, _PROBE_BATCHES, examples=examples)
        elif len(supply.units) > steps * supply.count:  # or else it has no examples to spare
            supply, judges = supply.split(_PROBE_BATCHES, seed)
        probe = judges.sample(_PROBE_BATCHES, seed)
    has_trained = any(each.state for each in optimizers)
    with Progress("Rehearsing", "steps", is_whole=True) as progress:
        runs = Runs(loop, supply, probe, seed, progress)
        rate = glance(runs, [1.0] * min(steps, _GLANCE_STEPS), _GLANCE_BUDGET).guess(steps)
        found = _limit(runs, rate, steps, orders, tol, has_trained)
    if math.isnan(found):
        warn(f"rehearse has no answer: every rate does harm in {steps} steps", RuntimeWarning)
    return found


def _limit(
    runs: Runs, rate: float, steps: int, orders: int, tol: float, has_trained: bool
) -> float:
    trials: list[Outcome] = []
    strides = 0
    while strides < _MAX_STRIDES:
        least = min((each.loss for each in trials), default=runs.start.loss)
        own = [runs.run(rate, [1.0] * steps, blind_below=least, order=i) for i in range(orders)]
        middle = statistics.median_high(each.loss for each in own)
        trials.append(next(each for each in own if each.loss == middle))
        curve = _curve(runs.start, trials, has_trained)
        if not curve.gains:
            rate, strides = curve.rates[0] / _STRIDE, strides + 2
        elif (limit := curve.crossing(RUINOUS)) is None:
            rate, strides = curve.rates[-1] * _STRIDE ** (1 + (strides > 2)), strides + 1
        elif (ends := curve.around(limit))[1] > ends[0] * (1 + tol) * (1 + 1e-9):
            rate = math.sqrt(math.prod(ends))
        else:
            return limit
    return math.inf if curve.gains else math.nan


def _curve(start: Outcome, trials: list[Outcome], has_trained: bool) -> Curve:
    """A model that is under way, or has converged, has its gain behind it."""
    best, blind = min(trials, key=lambda each: each.loss), start.blind.loss
    has_learnt = blind < math.inf and is_below(start, start.blind)
    if has_learnt and (has_trained or not is_below(best, start)):
        return Curve(trials, blind)
    baseline = baseline_of(start, trials)
    return harm_curve(trials, start if baseline == start.loss else blind_reading(start, trials))
