"""Which steps get a row, and which rows get eigenvalues."""

import math
from time import perf_counter

import torch

from effsharp.curvature.devices import wait_for
from effsharp.curvature.errors import require_count, require_positive

# Until it has been timed, a row with eigenvalues is taken to cost this many without.
_EIGENVALUE_ROWS = 60


class Pace:
    """Training earns the `share` of its time that rows spend. Each waits until its cost is saved.

    Attributes:
        required: Steps that get a row whatever has been saved.
    """

    def __init__(self, every: int, share: float | None) -> None:
        require_count(every=every)
        require_positive(budget=1 if share is None else share)
        self._every, self._share, self._saved = every, share, 0.0
        self._costs: dict[bool, float] = {}
        self._clock: float | None = None
        self.required: set[int] = set()

    def next_row(self, step: int) -> int:
        return min([step + -step % self._every, *(t for t in self.required if t >= step)])

    def allows_a_row(self, step: int) -> bool:
        least = min(self._costs.values(), default=0.0)
        return self._share is None or step in self.required or self._saved >= least

    @property
    def allows_eigenvalues(self) -> bool:
        return self._saved >= self._dearest

    def wait_for(self, device: torch.device) -> None:
        """Around a row. The host runs ahead, so a row would pay for the steps before it."""
        if self._share is not None:
            wait_for(device)

    def earn(self) -> None:
        # A pause in training must not pay for a burst of rows.
        self._saved = min(self._saved + (self._share or 0) * self._lap(), 2 * self._dearest)

    def spend(self, on_eigenvalues: bool) -> None:
        self._costs[on_eigenvalues] = cost = self._lap()
        self._saved -= cost

    @property
    def _dearest(self) -> float:
        return self._costs.get(True, _EIGENVALUE_ROWS * self._costs.get(False, math.inf))

    def _lap(self) -> float:
        before, self._clock = self._clock, perf_counter()
        return 0.0 if before is None else self._clock - before
