"""A damping that keeps a Fisher-preconditioned step stable."""

from torch import nn

from effsharp.curvature.errors import require_positive
from effsharp.curvature.measure import sharpness
from effsharp.curvature.products.batches import Data
from effsharp.curvature.products.forward import Examples
from effsharp.curvature.products.losses import LossFunction, Reduction
from effsharp.curvature.products.objective import Derivatives


def suggest_damping(
    model: nn.Module,
    loss_fn: LossFunction,
    data: Data,
    lr: float,
    safety: float = 2.0,
    *,
    seed: int = 0,
    reduction: Reduction = None,
    examples: Examples = None,
    derivatives: Derivatives = "auto",
) -> float:
    """γ = safety · η · λ_max(H)/2, for the step θ ← θ − η(F + γI)⁻¹g.

    Any F ⪰ 0 then gives η · S_eff ≤ 2/safety at these weights. `safety` leaves room for the
    sharpness to grow. The empirical Fisher needs this much once it vanishes; G needs far less.
    """
    require_positive(lr=lr, safety=safety)
    top = sharpness(
        model,
        loss_fn,
        data,
        seed=seed,
        reduction=reduction,
        examples=examples,
        derivatives=derivatives,
    )
    if top.value <= 0:
        raise ValueError("the Hessian has no positive eigenvalue here, so no damping is implied")
    return safety * lr * (top.value + top.error) / 2
