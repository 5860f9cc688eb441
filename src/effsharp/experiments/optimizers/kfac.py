"""K-FAC, through ASDL."""

from typing import Any

from pydantic import Field, PositiveFloat, PositiveInt

from effsharp.experiments.learner import BatchLearner, Learner, Loss, Network
from effsharp.experiments.optimizers._recipe import WithRecipe


class Settings(WithRecipe):
    """`clip` caps the preconditioned gradient, before weight decay and momentum."""

    lr: PositiveFloat
    damping: PositiveFloat
    period: PositiveInt = 1
    """The factors are rebuilt at steps 0, period, 2·period, ..."""
    momentum: float = Field(default=0.0, ge=0, lt=1)
    bounded: bool = True
    """Keep P⁻¹ ≤ 1/γ. ASDL's own steps do not."""

    def identity(self) -> dict[str, Any]:
        # Stored runs have this setting in their hash exactly if it is on.
        others = {key: value for key, value in super().identity().items() if key != "bounded"}
        return others | {"bounded": self.bounded} if self.bounded else others

    def learner(self, model: Network, loss_fn: Loss) -> Learner:
        from effsharp.experiments.loop.losses import half_squares, half_squares_mean
        from effsharp.optim.kfac import KFAC, Likelihood

        is_squared = loss_fn in (half_squares, half_squares_mean)
        likelihood: Likelihood | None = "gaussian" if is_squared else None
        optimizer = KFAC(model, loss_fn, likelihood=likelihood, **self.own("clip", "weight_decay"))
        return BatchLearner(model, loss_fn, optimizer)
