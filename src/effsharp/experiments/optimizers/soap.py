"""SOAP, which is Adam in the eigenbasis of Shampoo's factors, from pytorch-optimizer."""

from typing import Any

from pydantic import PositiveInt

from effsharp.experiments.optimizers._recipe import AdamLike, Beta


class Settings(AdamLike):
    betas: tuple[Beta, Beta] = (0.95, 0.95)
    precondition_frequency: PositiveInt = 10

    def kind(self) -> Any:
        import pytorch_optimizer

        return pytorch_optimizer.SOAP
