"""Three ways to change natural gradient's damping γ from step to step."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from effsharp.curvature.measure import effective_sharpness
from effsharp.experiments.learner import BatchLearner

TARGET_LOAD = 0.8
LARGEST_CUT = 3.0
DECAY_RATE = 0.01
LM_FACTOR = 1.5
# At an exact fit a rule sees only rounding, and would drive γ to 0 or to infinity.
LIMITS = (1e-10, 1e10)


def _scale_damping(group: dict[str, Any], factor: float) -> None:
    group["damping"] = min(max(group["damping"] * factor, LIMITS[0]), LIMITS[1])


class Margin(BatchLearner):
    """γ ← γ · max(load/0.8, 1/3) at every `period`-th step, with load = η·S_eff/2 = 1 − margin.

    Where S_eff ∝ 1/γ, that puts the margin at 0.2 in one move.
    """

    def _update(self, x: Tensor, y: Tensor) -> Tensor:
        loss = super()._update(x, y)
        (group,) = self.optimizer.param_groups
        if group["step"] % group["period"] == 0:
            top = effective_sharpness(
                self.model, self.loss_fn, (x, y), self.optimizer, tol=0.05, start=group.get("mode")
            )
            load = group["lr"] * top.value / 2
            _scale_damping(group, max(load / TARGET_LOAD, 1 / LARGEST_CUT))
            group["mode"] = top.vector
        group["step"] += 1
        return loss


class LevenbergMarquardt(BatchLearner):
    """γ grows by 3/2 if ρ < 1/4 and shrinks by 2/3 if ρ > 3/4. A step with ρ ≤ 0 is undone.

    ρ is the loss's fall over that of the model gᵀs + ½sᵀFs. As (F + γI)s = −ηg, the latter is
    −(1 − η/2)gᵀs + ½γ‖s‖². The constants are Martens's (2010).
    """

    def _update(self, x: Tensor, y: Tensor) -> Tensor:
        (group,) = self.optimizer.param_groups
        weights = group["params"]
        gradient = torch.autograd.grad(self.loss_fn(self.model(x), y), weights)
        starts = [p.detach().clone() for p in weights]
        loss = super()._update(x, y)
        with torch.no_grad():
            step = parameters_to_vector(weights) - parameters_to_vector(starts)
            slope = parameters_to_vector(gradient) @ step
            promised = group["damping"] * step.square().sum() / 2 - (1 - group["lr"] / 2) * slope
            ratio = (loss - self.loss_fn(self.model(x), y)) / promised
            if not ratio > 0:
                for p, start in zip(weights, starts, strict=True):
                    p.copy_(start)
        if not ratio >= 1 / 4:
            _scale_damping(group, LM_FACTOR)
        elif ratio > 3 / 4:
            _scale_damping(group, 1 / LM_FACTOR)
        return loss


class Decay(BatchLearner):
    """γ_t = γ_0/(1 + 0.01·t), which the sharpness paper recommends with γ_0 = 0.1."""

    def _update(self, x: Tensor, y: Tensor) -> Tensor:
        (group,) = self.optimizer.param_groups
        group["damping"] = self.optimizer.defaults["damping"] / (1 + DECAY_RATE * group["step"])
        group["step"] += 1
        return super()._update(x, y)


RULES = {"margin": Margin, "levenberg_marquardt": LevenbergMarquardt, "decay": Decay}
