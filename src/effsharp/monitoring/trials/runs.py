"""Short runs from the same start, on the same batches, each judged by its held-out loss."""

import itertools
import math
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from effsharp.curvature.devices import read
from effsharp.curvature.errors import NonFiniteError, require_finite_loss
from effsharp.curvature.products.batches import Batch
from effsharp.curvature.progress import Progress
from effsharp.monitoring.signs.activity import Activity
from effsharp.monitoring.trials.feed import Supply
from effsharp.monitoring.trials.held_out import HeldOut
from effsharp.monitoring.trials.loan import Loan
from effsharp.monitoring.trials.loop import Loop
from effsharp.monitoring.trials.trial import Trial

_SETTLING_BATCHES = 4
_SEED_STRIDE, _RANK_STRIDE = 10_000_019, 1009


@dataclass(frozen=True)
class Reading:
    """A held-out loss, and its terms by batch. It is infinite after divergence."""

    loss: float
    terms: NDArray[np.float64] = field(default_factory=lambda: np.zeros(0))


@dataclass(frozen=True)
class Outcome(Reading):
    rate: float = 0.0
    steps: int = 0
    """Those that were planned."""
    blind: Reading = Reading(math.inf)
    """With no input counting, if that has been measured."""
    fit: float = math.inf
    """The mean training loss of the last steps."""
    move: float = math.nan
    """The weights' change, over their length."""


class _Diverged(Exception):
    pass


class Runs:
    """Use inside `loop.ranks.together()`. `steps` and `passes` count what has been spent."""

    def __init__(
        self, loop: Loop, supply: Supply, held_out: list[Batch], seed: int, progress: Progress
    ) -> None:
        self._loop, self._supply, self._held_out, self._progress = loop, supply, held_out, progress
        self._seed = seed
        self._suspects: list[Batch] = []
        self.steps = self.passes = 0
        loop.settle_reduction(held_out)

    @cached_property
    def start(self) -> Outcome:
        start = self.run(0.0, [], blind_below=math.inf)
        require_finite_loss(start.loss)
        return start

    def run(
        self,
        rate: float,
        multiples: Sequence[float],
        *,
        batches: int | None = None,
        blind_below: float = -math.inf,
        order: int = 0,
    ) -> Outcome:
        """A step at each of the `multiples` of `rate`. So many held-out `batches` judge it, or all.

        The blind loss is measured if the loss is below `blind_below`.
        """
        starts = [p.detach() for p in self._loop.weights]
        outcome = Outcome(math.inf, rate=rate, steps=len(multiples))
        with self._loop.lent() as loan:
            if self._train(loan, [rate * multiple for multiple in multiples], order):
                reading, blind = self._read(loan, self._held_out[:batches], blind_below)
                last = self._losses[-max(len(multiples) // 4, 1) :]
                fit, move = sum(last) / len(last) if last else math.inf, self._move(starts)
                outcome = replace(outcome, **vars(reading), blind=blind, fit=fit, move=move)
        del loan  # and its copy of the weights, before the next is made
        self._acquit()
        return outcome

    def _move(self, starts: list[Tensor]) -> float:
        pairs = zip(self._loop.weights, starts, strict=True)
        move = math.hypot(*read([p.detach().dist(start) for p, start in pairs]))
        size = math.hypot(*read([start.norm() for start in starts]))
        return self._loop.ranks.each(move / size if size else math.nan)[0]

    def _train(self, loan: Loan, rates: list[float], order: int) -> bool:
        """Whether the loss has stayed finite."""
        self._losses: list[float] = []
        if not rates:
            return True
        loop = self._loop
        seed = _SEED_STRIDE * (1 + self._seed + _RANK_STRIDE * (loop.ranks.rank + 1013 * order))
        trial = Trial(loop.optimizers, loop.roots, loan, self._set_gradients)
        loan.reseed(seed)
        try:
            with closing(self._supply.batches(len(rates) * loop.accumulate, seed)) as batches:
                for trial.rate in rates:
                    self.steps += 1
                    taken = itertools.islice(batches, loop.accumulate)
                    trial.step([part for batch in taken for part in batch], seed)
                    self._progress.advance(lr=max(rates))
        except (_Diverged, FloatingPointError, torch.linalg.LinAlgError):
            return False
        trial.finish()
        for p in loop.weights:
            p.grad = None
        return True

    def _set_gradients(self, batches: list[Batch], _: int) -> Tensor:
        loss = self._guarded(lambda: self._loop.set_gradients(batches), batches)
        if not math.isfinite(total := self._loop.ranks.sum(loss)):
            raise _Diverged
        self._loop.finish_gradients()
        self._losses.append(total / self._loop.ranks.size)
        return torch.tensor(self._losses[-1], dtype=torch.float64, device="cpu")

    def _read(
        self, loan: Loan, batches: list[Batch], blind_below: float
    ) -> tuple[Reading, Reading]:
        def run(batch: Batch) -> float:
            self.passes += 1
            return self._guarded(lambda: self._loop.loss_of(batch), [batch])

        held_out, blind = HeldOut(self._loop, loan, batches, run), Reading(math.inf)
        held_out.settle(lambda: self._supply.sample(_SETTLING_BATCHES, self._seed))
        if blind_below == -math.inf:
            return Reading(held_out.measure()[0], held_out.terms), blind
        activity = Activity(held_out)
        reading, suspects = Reading(activity.loss, held_out.terms), self._suspects
        if reading.loss < blind_below and math.isfinite(loss := activity.blind_loss()):
            blind = Reading(loss, held_out.terms)
        self._suspects = suspects
        return reading, blind

    def _guarded(self, compute: Callable[[], Tensor], batches: list[Batch]) -> float:
        """NaN if the model refuses its weights, as a distribution refuses a scale of 0."""
        try:
            loss = compute().item()
        except (ValueError, RuntimeError, AssertionError, ArithmeticError) as error:
            if isinstance(error, torch.OutOfMemoryError) or not _fails(compute):
                raise
            loss = math.nan
        if not math.isfinite(loss):
            self._suspects = self._suspects or batches
        return loss

    def _acquit(self) -> None:
        """The rate is to blame only if the batches that failed pass at the starting weights."""
        batches, self._suspects = self._suspects, []
        if any(self._loop.ranks.each(bool(batches))):
            with self._loop.lent():
                if batches and not self._loop.set_gradients(batches).isfinite():
                    raise NonFiniteError(
                        "a batch's loss is not finite before any step: the data or the weights "
                        "hold a value that is not"
                    )


def _fails(compute: Callable[[], Any]) -> bool:
    try:
        compute()
    except Exception:
        return True
    return False
