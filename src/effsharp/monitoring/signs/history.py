"""Whether a run is healthy, spiking or ruined, from all its rows so far.

A run's gain is its baseline less its least loss. It is harmed when it gives half of that back.
"""

import math
from collections.abc import Iterable
from typing import Any

Row = dict[str, Any]

# Of the loss's size: a change that the probe's own noise may explain, given enough terms.
_NOISE, _ENOUGH_TERMS = 0.05, 64
_DEAD_SHARE, _DEAD_RESPONSE = 0.05, 0.02
_BLOWN, _LARGE_WEIGHT, _LONG_STEPS = 10, 0.1, 4
_LEAST_STEPS, _LEAST_SHARE = 10, 0.1
# A row up to here shows the start, as a warm-up from 0 moves nothing in its first step.
START = 1


def is_idle(loss: float, blind_loss: float, share: float = _NOISE) -> bool:
    """Whether the input is worth nothing to the model, as before it learns or once it is dead."""
    return abs(blind_loss - loss) <= share * abs(blind_loss)


class History:
    """Give it each row twice: to `note` with its measurements, then to `judge`."""

    def __init__(self, rows: Iterable[Row] = ()) -> None:
        self.least = self._blind = self.limit = math.inf
        self._first: Row = {}
        self._start = self._recovered_below = math.nan
        self._state, self._since, self._top_rate = "healthy", 0, 0.0
        self.terms = math.inf
        """Of the probe's loss. A few may well get worse while the others improve."""
        self.suspect: str | None = None
        for row in rows:
            self.note(row)
            self.remember(row)

    @property
    def is_blank(self) -> bool:
        return not self._first

    @property
    def level(self) -> float:
        """The loss above which the run is harmed."""
        return self._level(_NOISE * max(1, math.sqrt(_ENOUGH_TERMS / self.terms)))

    def _level(self, noise: float) -> float:
        # In some problems the best output is a constant, and no run can beat that.
        is_beaten = self.least < self._blind - _NOISE * abs(self._blind)
        baseline = min(self._start, self._blind) if is_beaten else self._start
        size = max(abs(baseline), self._blind - self.least if is_beaten else 0)
        return (self.least + baseline) / 2 + noise * size

    def note(self, row: Row) -> None:
        loss, blind = row["loss"], row["blind_loss"]
        if not math.isfinite(loss):
            return
        self.least, self._blind = min(self.least, loss), min(self._blind, blind)
        if self.is_blank:
            self._first, self._start = row, loss
            # Where the start has not been seen, only a model that ignores its input stands for it.
            if row["step"] > START and blind and (loss < blind or loss > blind + abs(blind)):
                self._start = blind

    def harm(self, row: Row, stretch: float = math.inf) -> str | None:
        """What is wrong in this row, if anything. `stretch` is the scan's."""
        loss = row["loss"]
        if not math.isfinite(loss):
            return "its loss is not finite, so it has diverged"
        if self._is_dead(row):
            return "its output no longer depends on its input"
        if loss > self.level:
            best = f" and got down to {self.least:.3g}" * (self.least < self._start)
            return f"its loss began at {self._start:.3g}{best}, and is now {loss:.3g}"
        if self._is_barren(row, stretch):
            return f"its weights have grown {self.growth(row):.0f} times, and it has learnt little"
        return None

    def growth(self, row: Row) -> float:
        """Of the weights, since the first row. It is 1 if that is not known."""
        first = self._first.get("weight_size", 0)
        return row["weight_size"] / first if first > 0 else 1.0

    def judge(self, row: Row, is_harmed: bool) -> str:
        loss = row["loss"]
        if not is_harmed:
            share = _NOISE * (3 if self._state == "ruined" else 1)
            is_back = loss < self._recovered_below and not is_idle(loss, row["blind_loss"], share)
            return "healthy" if is_back else self._state
        lasted = 0 if self._state == "healthy" else row["step"] - self._since
        is_lasting = lasted >= max(_LEAST_STEPS, _LEAST_SHARE * row["step"])
        is_final = not math.isfinite(loss) or self._is_dead(row)
        return "ruined" if is_lasting or is_final or self._state == "ruined" else "spiking"

    def remember(self, row: Row) -> None:
        if not isinstance(state := row["state"], str):
            return
        if self._state == "healthy":
            self._since, self._top_rate = row["step"], max(self._top_rate, row["lr"])
            below_start = self._start - _NOISE / 2 * abs(self._start)
            self._recovered_below = min((self.least + self._level(_NOISE)) / 2, below_start)
            if row["max_stable_lr"] > 0:
                self.limit = row["max_stable_lr"]
        self._state, self.suspect = state, row["suspect"]

    def alarm(self, harm: str) -> str:
        rate = min(self._top_rate / 10, self.limit / 5)
        remedy = f"a peak learning rate of about {rate:.2g}" if rate > 0 else "shorter steps"
        return (
            f"The run is ruined: {harm}. The trouble was first seen at step {self._since}. "
            f"Start again from before then, with {remedy}."
        )

    def _is_barren(self, row: Row, stretch: float) -> bool:
        """Weights that start small also grow with little gain, but stay small, on short steps."""
        is_calm, growth = self._state == "healthy", self.growth(row)
        baseline = max(self._start, self._blind) if is_calm else self._blind
        little = abs(baseline) / (10 if is_calm and stretch < _LONG_STEPS else 3)
        if not row["loss"] > baseline - little:  # or there is no blind loss
            return False
        is_stuck = row["response"] >= 0 and growth > _BLOWN / 2
        is_rough = (not is_calm or stretch < _LONG_STEPS) and growth > _BLOWN
        return row["weight_size"] > _LARGE_WEIGHT * (1 if is_stuck else 5) and (
            is_stuck or is_rough
        )

    def _is_dead(self, row: Row) -> bool:
        first = self._first["response"] if self._first["step"] <= START else math.nan
        return row["response"] < (_DEAD_RESPONSE if math.isnan(first) else _DEAD_SHARE * first)
