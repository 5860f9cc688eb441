"""What must be known of an optimizer's step to say whether it is stable."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor

Group = Mapping[str, Any]
Solve = Callable[[Tensor], Tensor]
Inverse = Tensor | float | Solve | None


@dataclass(frozen=True)
class StepRule:
    """One parameter group's latest step, as a linear function of the gradient.

    With η the group's `lr`, the step is −η · momentum(P⁻¹(g + w₁θ) + w₂θ) − ηw₃θ.

    Attributes:
        limit: The η · S_eff at which full batches diverge on a quadratic.
        gain: What the momentum multiplies a constant gradient by.
        inverse: Gives P⁻¹ for one parameter: a number, a diagonal of the parameter's shape, or a
            symmetric positive definite map of such tensors. None if it has not been stepped.
        coupled_decay, decay_after_p, decoupled_decay: w₁, w₂ and w₃.
        limit_if_raised: The limit once η is multiplied by a factor, if that changes it.
    """

    limit: float = 2.0
    gain: float = 1.0
    inverse: Callable[[Tensor], Inverse] = lambda _: 1.0
    coupled_decay: float = 0.0
    decay_after_p: float = 0.0
    decoupled_decay: float = 0.0
    limit_if_raised: Callable[[float], float] | None = None

    def __post_init__(self) -> None:
        if not (self.limit > 0 and self.gain > 0):
            raise ValueError(f"limit and gain must be positive, got {self.limit} and {self.gain}")

    @property
    def decays(self) -> bool:
        return bool(self.coupled_decay or self.decay_after_p or self.decoupled_decay)


@dataclass(frozen=True)
class Rooted:
    """A map P⁻¹ that comes with an R for which RRᵀ = P⁻¹."""

    solve: Solve
    root: Solve

    def __call__(self, tensor: Tensor) -> Tensor:
        return self.solve(tensor)


def heavy_ball(
    beta: float, scale: float = 1.0, nesterov: bool = False, dampening: float = 0.0
) -> dict[str, Any]:
    """The limit and gain of m ← βm + (1 − dampening)g, with steps of `scale` · ηm.

    At the threshold the gradient alternates in sign, and the limit is 2 over the step per unit
    of such a gradient.
    """
    scale *= 1 - dampening if beta else 1
    limit = (2 + 2 * beta) / ((1 + 2 * beta) if nesterov else 1) / scale
    return {"limit": limit, "gain": scale / (1 - beta) if beta < 1 else float("inf")}


def running_mean(group: Group) -> dict[str, Any]:
    """Those of Adam's m ← β₁m + (1 − β₁)g. Its bias correction fades, and is left out."""
    beta = float(group["betas"][0])
    return heavy_ball(beta, dampening=beta)


def decay(group: Group, is_decoupled: bool) -> dict[str, Any]:
    return {"decoupled_decay" if is_decoupled else "coupled_decay": float(group["weight_decay"])}
