"""K-FAC, through ASDL."""

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from effsharp.experiments.learner import BatchLearner, Learner, Loss, Network
from effsharp.experiments.specs.components import Optimizer


class Settings(Optimizer):
    study_defaults = (("bounded", True),)
    lr: PositiveFloat
    damping: PositiveFloat
    period: PositiveInt = 1
    """The factors are rebuilt at steps 0, period, 2·period, ..."""
    momentum: float = Field(default=0.0, ge=0, lt=1)
    weight_decay: NonNegativeFloat = 0.0
    clip: PositiveFloat | None = None
    """The largest norm of the preconditioned gradient, before weight decay and momentum."""
    bounded: bool = False
    """Keep P⁻¹ ≤ 1/γ. The paper's runs take ASDL's steps, which do not."""

    def build(self, model: Network, loss_fn: Loss, steps: int) -> Learner:
        from effsharp.experiments.loop.losses import half_squares
        from effsharp.optim.kfac import KFAC, Likelihood

        likelihood: Likelihood | None = "gaussian" if loss_fn is half_squares else None
        return BatchLearner(
            model, loss_fn, KFAC(model, loss_fn, likelihood=likelihood, **dict(self))
        )
