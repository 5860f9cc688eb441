"""The result of a measurement."""

from dataclasses import dataclass, field

from torch import Tensor

from effsharp.curvature.errors import ConvergenceWarning, warn


@dataclass(frozen=True)
class Estimate:
    """A number, with what it cost and how far it can be trusted.

    Attributes:
        value: The signed eigenvalue, or the trace.
        error: Absolute. An eigenvalue lies within this of `value`; for a trace, the standard error.
        converged: Whether the tolerance was met.
        products: Curvature products used, those inside iterative solves included.
        samples: The number of examples behind the curvature, or None if shapes do not tell it.
        vector: The unit eigenvector, flat over the trainable parameters in the model's order.
            Under FSDP2, this rank's shard of it.
        spread: If requested, the standard error of `value` due to the choice of examples.
        derivatives: Where the products came from: "autograd", or finite "differences".
    """

    value: float
    error: float
    converged: bool
    products: int
    samples: int | None
    vector: Tensor | None = field(default=None, repr=False, compare=False)
    spread: float | None = None
    derivatives: str = "autograd"

    def __float__(self) -> float:
        return self.value


def warn_unconverged(what: str, value: float, error: float, tol: float) -> None:
    warn(
        f"{what} did not converge to tol={tol:g}: {value:.6g} ± {error:.2g}. Raise max_steps or "
        "loosen tol. If the error does not fall, the model's precision, or that of finite "
        "differences, is too low for this tol and damping, or the preconditioner is not symmetric. "
        "model.double() gives more.",
        ConvergenceWarning,
    )
