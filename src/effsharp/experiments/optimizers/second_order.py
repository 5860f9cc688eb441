"""Shampoo, SOAP, Sophia and AdaHessian, from the pytorch-optimizer package."""

import warnings
from typing import Any, Literal

from pydantic import NonNegativeFloat, PositiveFloat

from effsharp.experiments.learner import Learner, Loss, Network
from effsharp.experiments.optimizers._recipe import Beta, WithRecipe
from effsharp.experiments.specs.components import Outline

# The class, and what differs from its defaults. Shampoo's defaults suit long runs: they would
# precondition from step 25 on, invert every 1,000 steps, and leave small layers unpreconditioned.
_CLASSES: dict[str, tuple[str, dict[str, Any]]] = {
    "shampoo": (
        "ScalableShampoo",
        {
            "start_preconditioning_step": 1,
            "preconditioning_compute_steps": 1,
            "use_svd": True,
            "shape_interpretation": False,
        },
    ),
    "soap": ("SOAP", {}),
    "sophia": ("SophiaH", {}),
    "adahessian": ("AdaHessian", {}),
}


class Settings(WithRecipe):
    has_preconditioner = False
    algorithm: Literal["shampoo", "soap", "sophia", "adahessian"]
    lr: PositiveFloat
    weight_decay: NonNegativeFloat | None = None  # type: ignore[assignment]
    betas: tuple[Beta, Beta] | None = None
    eps: PositiveFloat | None = None
    """These three are the package's own by default."""
    rho: PositiveFloat | None = None
    """Sophia then steps by η · clip(m/(ρh), 1). Without it, nearly every entry is clipped."""

    def identity(self) -> dict[str, Any]:
        return super().identity() | ({"revision": 2} if self.algorithm == "shampoo" else {})

    def misfit(self, spec: Outline) -> str | None:
        if self.algorithm == "shampoo" and self.eps:
            return "shampoo has no eps"
        if self.algorithm != "sophia" and self.rho:
            return f"{self.algorithm} has no rho"
        return super().misfit(spec)

    def learner(self, model: Network, loss_fn: Loss) -> Learner:
        import pytorch_optimizer

        name, options = _CLASSES[self.algorithm]
        given = self.model_dump(include={"lr", "weight_decay", "betas", "eps"}, exclude_none=True)
        if self.rho:  # the package steps by η · clip(m/h, p)
            given |= {"lr": self.lr / self.rho, "p": self.rho}
            given["weight_decay"] = (self.weight_decay or 0) * self.rho
        optimizer = getattr(pytorch_optimizer, name)(model.parameters(), **options | given)
        # The cycle that torch warns of is broken by zero_grad, which sets each gradient to None.
        warnings.filterwarnings("ignore", "Using backward.. with create_graph=True")
        differentiates_twice = self.algorithm in ("sophia", "adahessian")
        return Learner(model, loss_fn, optimizer, clip=self.clip, keep_graph=differentiates_twice)
