"""The settings of an SGN run that the bounds depend on."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Setting:
    """η, α, λ, the batch size B and the number of steps k."""

    lr: float
    alpha: float
    damping: float
    batch: int
    steps: int

    @property
    def xi(self) -> float:
        return self.lr / self.alpha

    @property
    def tau(self) -> float:
        return self.damping / self.alpha

    def gamma(self, gradient: float) -> float:
        """γ = λ/(αBL₁²)."""
        return self.tau / (self.batch * gradient**2)
