"""The loss that judges a trial."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np
from torch import nn

from effsharp.curvature.devices import read
from effsharp.curvature.products.batches import Batch, unwrapped
from effsharp.curvature.products.layers import is_batch_norm
from effsharp.monitoring.signs.probe import Hooks, Sums
from effsharp.monitoring.trials.loan import Loan
from effsharp.monitoring.trials.loop import Loop


class HeldOut:
    """The loss on fixed batches, with fixed random numbers. Use while the model is lent.

    Dropout and the like are switched off. The rest stays in training mode, in which alone some
    models give their loss.
    """

    def __init__(
        self, loop: Loop, loan: Loan, batches: list[Batch], run: Callable[[Batch], float]
    ) -> None:
        self.network, self.ranks = unwrapped(loop.model), loop.ranks
        self._loan, self._run = loan, run
        self._batches = [(batch, weight) for batch in batches if (weight := loop.weight(batch))]
        self.terms = np.zeros(0)
        """Those of the latest loss, one for each batch of every rank."""

        for layer in self.network.modules():
            if layer is not self.network and _only_adds_noise(layer):
                layer.training = False

    def settle(self, training_batches: Callable[[], list[Batch]]) -> None:
        """Fix batch norm's statistics at those of these batches. Its own lag behind a trial."""
        norms: list[Any] = [m for m in self.network.modules() if is_batch_norm(m) and m.training]
        for index, batch in enumerate(training_batches() if norms else ()):
            for layer in norms:
                layer.momentum = 1 / (index + 1)
            self._loan.reseed(index)
            self._run(batch)
        for layer in norms:
            layer.training = False

    def measure(
        self,
        hooks: Callable[[], Hooks] = dict,
        is_first: bool = False,
        swaps: bool = False,
        sums: Sums = list,
    ) -> tuple[float, list[float]]:
        own = []
        with ExitStack() as stack:
            for layer, hook in hooks().items():
                stack.enter_context(layer.register_forward_hook(hook))
            for index, (batch, weight) in enumerate(self._batches):
                self._loan.reseed(index)
                own.append((self._run(batch), weight))
        if not (pairs := [pair for part in self.ranks.gather(own) for pair in part]):
            raise ValueError("every target of the held-out data is ignored")
        losses, weights = np.array(pairs).T
        if not np.isfinite(losses).all():
            return math.inf, []
        self.terms = losses * weights / weights.sum()
        return float(self.terms.sum()), read(sums())


def _only_adds_noise(layer: nn.Module) -> bool:
    return not [*layer.children(), *layer.parameters(), *layer.buffers()]
