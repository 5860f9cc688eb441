"""K-FAC, through ASDL."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import PositiveFloat, PositiveInt

from effsharp.experiments.components import Optimizer

if TYPE_CHECKING:
    from torch import nn

    from effsharp.experiments.learner import Learner, Loss


class Settings(Optimizer):
    lr: PositiveFloat
    damping: PositiveFloat
    period: PositiveInt = 1
    """The factors are rebuilt at steps 0, period, 2·period, ..."""

    def build(self, model: nn.Module, loss_fn: Loss, steps: int) -> Learner:
        from effsharp.experiments.learner import BatchLearner
        from effsharp.optim.kfac import KFAC

        return BatchLearner(model, loss_fn, KFAC(model, loss_fn, **dict(self)))
