"""Natural gradient whose damping follows a rule."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from effsharp.experiments.learner import Learner, Loss, Network
from effsharp.experiments.specs.components import Optimizer, Outline


class Settings(Optimizer):
    """`damping` is where γ starts. The time that a rule takes counts as training time."""

    rule: Literal["margin", "levenberg_marquardt", "decay"]
    fisher: Literal["empirical_fisher", "gauss_newton"]
    lr: PositiveFloat
    damping: PositiveFloat = 1.0
    period: PositiveInt = 5
    """The steps between two measurements of the margin."""

    def misfit(self, spec: Outline) -> str | None:
        if self.rule != "margin" and self.period != Settings.model_fields["period"].default:
            return "period needs `rule: margin`"
        return None

    def build(self, model: Network, loss_fn: Loss, steps: int) -> Learner:
        from effsharp.optim.natural_gradient import NaturalGradient
        from effsharp.papers.sharpness.optimizers._damping_rules import RULES

        optimizer = NaturalGradient(model, loss_fn, self.lr, self.damping, self.fisher)
        # A group's entries go into checkpoints.
        optimizer.param_groups[0].update(step=0, period=self.period)
        return RULES[self.rule](model, loss_fn, optimizer)
