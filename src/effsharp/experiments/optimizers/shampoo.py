"""Shampoo, grafted to SGD's step length and with Nesterov's momentum, from pytorch-optimizer."""

from typing import Any

from pydantic import PositiveInt

from effsharp.experiments.optimizers._recipe import Beta, OnGradients


class Settings(OnGradients):
    betas: tuple[Beta, Beta] = (0.9, 0.999)
    period: PositiveInt = 1
    """The steps between two computations of the inverse roots."""

    def kind(self) -> Any:
        import pytorch_optimizer

        return pytorch_optimizer.ScalableShampoo

    def arguments(self) -> dict[str, Any]:
        settings = super().arguments()
        settings["preconditioning_compute_steps"] = settings.pop("period")
        # With `shape_interpretation`, a small layer is merged into a vector and not preconditioned.
        return settings | {
            "shape_interpretation": False,
            "start_preconditioning_step": 1,
            "use_svd": True,
        }
