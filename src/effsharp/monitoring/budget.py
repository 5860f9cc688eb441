"""Holding the time spent on measuring to a fraction of the training time."""

from time import perf_counter

from effsharp.curvature.errors import require_positive


class Budget:
    """Training earns the time that rows spend. A row waits until the cost of the last is saved."""

    def __init__(self, share: float | None) -> None:
        require_positive(budget=1 if share is None else share)
        self.share, self._saved, self._cost = share, 0.0, 0.0
        self._clock: float | None = None

    @property
    def allows_a_row(self) -> bool:
        return self._saved >= self._cost

    def earn(self) -> None:
        # A pause in training must not pay for a burst of rows.
        self._saved = min(self._saved + (self.share or 0) * self._lap(), 2 * self._cost)

    def spend(self) -> None:
        self._cost = self._lap()
        self._saved -= self._cost

    def _lap(self) -> float:
        before, self._clock = self._clock, perf_counter()
        return 0.0 if before is None else self._clock - before
