"""Shampoo, SOAP, Sophia and AdaHessian, from the pytorch-optimizer package."""

import warnings
from typing import Any, Literal

from pydantic import PositiveFloat

from effsharp.experiments.learner import Learner, Loss, Network
from effsharp.experiments.specs.components import Optimizer

# The class, and what differs from its defaults. Shampoo's defaults suit long runs: they would
# precondition from step 25 on, and invert every 1,000 steps.
_CLASSES: dict[str, tuple[str, dict[str, Any]]] = {
    "shampoo": (
        "ScalableShampoo",
        {"start_preconditioning_step": 1, "preconditioning_compute_steps": 1, "use_svd": True},
    ),
    "soap": ("SOAP", {}),
    "sophia": ("SophiaH", {}),
    "adahessian": ("AdaHessian", {}),
}


class Settings(Optimizer):
    has_preconditioner = False
    algorithm: Literal["shampoo", "soap", "sophia", "adahessian"]
    lr: PositiveFloat

    def build(self, model: Network, loss_fn: Loss, steps: int) -> Learner:
        import pytorch_optimizer

        name, options = _CLASSES[self.algorithm]
        optimizer = getattr(pytorch_optimizer, name)(model.parameters(), self.lr, **options)
        # The cycle that torch warns of is broken by zero_grad, which sets each gradient to None.
        warnings.filterwarnings("ignore", "Using backward.. with create_graph=True")
        differentiates_twice = self.algorithm in ("sophia", "adahessian")
        return Learner(model, loss_fn, optimizer, keep_graph=differentiates_twice)
