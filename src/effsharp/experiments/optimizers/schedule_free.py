"""Schedule-free AdamW, from pytorch-optimizer. It is evaluated at its average of the iterates."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from effsharp.experiments.learner import Learner, Loss, Network
from effsharp.experiments.optimizers._recipe import AdamLike, Beta, Fraction


class Settings(AdamLike):
    betas: tuple[Fraction, Beta] = (0.9, 0.999)

    def learner(self, model: Network, loss_fn: Loss) -> Learner:
        from pytorch_optimizer import ScheduleFreeAdamW

        optimizer = ScheduleFreeAdamW(model.parameters(), **self.arguments())
        return _Averaging(model, loss_fn, optimizer, clip=self.clip)


class _Averaging(Learner):
    @contextmanager
    def evaluated(self) -> Iterator[None]:
        """At x, where the weights are (1 − β)z + βx. The optimizer's own way back would round."""
        from effsharp.curvature.products.borrowing.isolation import substituted

        state: Any = self.optimizer.state
        weight = 1 - 1 / self.optimizer.param_groups[0]["betas"][0]
        with substituted((p, p.detach().lerp(own["z"], weight)) for p, own in state.items() if own):
            yield
