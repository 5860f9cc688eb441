"""What every optimizer takes: a schedule, a warm-up, clipping and weight decay."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    field_validator,
    model_validator,
)

from effsharp.experiments.learner import Learner, Loss, Network
from effsharp.experiments.specs.components import Optimizer, Outline
from effsharp.experiments.specs.validation import Schema, as_list

if TYPE_CHECKING:
    import torch

Beta = Annotated[float, Field(ge=0, lt=1)]
Fraction = Annotated[float, Field(gt=0, lt=1)]
# Those of torch's OneCycleLR.
_CYCLE_RISE, _CYCLE_START, _CYCLE_END = 0.3, 1 / 25, 1 / 25e4
_FINAL_FACTORS = {"cosine": 0.0, "linear": 0.0, "exponential": 0.01, "one_cycle": _CYCLE_END}


class Recipe(Schema):
    """η_t = `lr` · `factor`(t): a linear rise over the warm-up, and then the schedule."""

    schedule: Literal["constant", "cosine", "linear", "exponential", "step", "one_cycle"] = (
        "constant"
    )
    warmup: float = 0.0
    """A fraction of the run."""
    warmup_steps: NonNegativeInt = 0
    final_factor: Annotated[float, Field(ge=0, le=1)] | None = None
    """Where a smooth schedule ends, over `lr`."""
    milestones: Annotated[tuple[Fraction, ...], BeforeValidator(as_list)] = (0.5, 0.75)
    step_factor: Fraction = 0.1
    """`step` multiplies the rate by this at each of the milestones, as fractions of the run."""
    clip: PositiveFloat | None = None
    weight_decay: NonNegativeFloat = 0.0

    @field_validator("warmup")
    @classmethod
    def _is_a_fraction(cls, warmup: float) -> float:
        if not 0 <= warmup < 1:
            raise ValueError("this is a fraction of the run, below 1. For steps, use warmup_steps")
        return warmup

    @model_validator(mode="after")
    def _every_setting_counts(self) -> Self:
        if self.warmup and self.warmup_steps:
            raise ValueError("give either warmup or warmup_steps")
        if self.final_factor is not None and self.schedule not in _FINAL_FACTORS:
            raise ValueError(f"final_factor needs one of the schedules {', '.join(_FINAL_FACTORS)}")
        if self.final_factor == 0 and self.schedule == "exponential":
            raise ValueError("an exponential schedule needs a final_factor above 0")
        for key in ("milestones", "step_factor"):
            if self.schedule != "step" and getattr(self, key) != Recipe.model_fields[key].default:
                raise ValueError(f"{key} needs `schedule: step`")
        return self

    def length_fault(self, steps: int) -> str | None:
        if self.warmup_steps >= steps:
            return f"warmup_steps is {self.warmup_steps}, and the run has {steps} steps"
        return None

    def factor(self, step: int, steps: int) -> float:
        """With s the done fraction of the steps after the warm-up, and f the final factor:

        f + (1 − f)(1 + cos πs)/2 for cosine and one cycle, 1 − (1 − f)s for linear, fˢ for
        exponential. One cycle rises on a cosine too, from 1/25.
        """
        is_cycle = self.schedule == "one_cycle"
        ramp = self.warmup_steps or int((self.warmup or _CYCLE_RISE * is_cycle) * steps)
        if step < ramp:
            if is_cycle:
                return 1 - (1 - _CYCLE_START) * (1 + math.cos(math.pi * step / ramp)) / 2
            return (step + 1) / ramp
        if self.schedule == "constant":
            return 1.0
        if self.schedule == "step":
            return self.step_factor ** sum(step >= round(m * steps) for m in self.milestones)
        final = _FINAL_FACTORS[self.schedule] if self.final_factor is None else self.final_factor
        done, length = step - ramp, steps - ramp
        if self.schedule == "exponential":
            return final ** (done / length)
        if self.schedule == "linear":
            return 1 - (1 - final) * done / length
        return final + (1 - final) * (1 + math.cos(math.pi * done / length)) / 2

    def scheduled(self, learner: Learner, steps: int) -> Learner:
        from torch.optim.lr_scheduler import LambdaLR

        if self.schedule != "constant" or self.factor(0, steps) != 1 or int(self.warmup * steps):
            # A plain function, which the scheduler leaves out of its state.
            learner.scheduler = LambdaLR(learner.optimizer, lambda step: self.factor(step, steps))
        return learner


class WithRecipe(Optimizer, Recipe):
    def learner(self, model: Network, loss_fn: Loss) -> Learner:
        """With the clipping and the weight decay, but without the schedule."""
        raise NotImplementedError

    def build(self, model: Network, loss_fn: Loss, steps: int) -> Learner:
        return self.scheduled(self.learner(model, loss_fn), steps)

    def misfit(self, spec: Outline) -> str | None:
        return self.length_fault(spec.steps)

    def own(self, *shared: str) -> dict[str, Any]:
        """The optimizer's own settings, and these of the recipe."""
        return {k: v for k, v in self if k in shared or k not in Recipe.model_fields}


class OnGradients(WithRecipe):
    """Clip the gradient's norm, and step with the optimizer's own kind of weight decay."""

    lr: PositiveFloat

    def kind(self) -> type[torch.optim.Optimizer]:
        raise NotImplementedError

    def arguments(self) -> dict[str, Any]:
        return self.own("weight_decay")

    def learner(self, model: Network, loss_fn: Loss) -> Learner:
        optimizer = self.kind()(model.parameters(), **self.arguments())
        return Learner(model, loss_fn, optimizer, clip=self.clip)


class AdamLike(OnGradients):
    betas: tuple[Beta, Beta] = (0.9, 0.999)
    eps: PositiveFloat = 1e-8
