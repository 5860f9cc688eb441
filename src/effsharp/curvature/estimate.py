"""The result of a measurement."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from torch import Tensor

from effsharp.curvature.errors import ConvergenceWarning, warn
from effsharp.curvature.shares import LayerShares
from effsharp.plotting.display import Pictured, aligned, counted, with_error

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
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
        shares: How `vector` is spread over the layers.
    """

    value: float
    error: float
    converged: bool
    products: int
    samples: int | None
    vector: Tensor | None = field(default=None, compare=False)
    spread: float | None = None
    derivatives: str = "autograd"
    shares: LayerShares | None = field(default=None, compare=False)

    def __float__(self) -> float:
        return self.value

    def __repr__(self) -> str:
        notes = [
            "converged" if self.converged else "not converged",
            counted(self.products, "product"),
            "" if self.samples is None else counted(self.samples, "example"),
            "" if self.spread is None else f"±{self.spread:.2g} from the choice of examples",
            "by finite differences" if self.derivatives == "differences" else "",
        ]
        return f"{with_error(self.value, self.error)} ({', '.join(filter(None, notes))})"


class Eigenvalues(Pictured, list[Estimate]):
    """A list of `Estimate`s, from the outside of the spectrum in. `matrix` names whose they are."""

    def __init__(self, estimates: Iterable[Estimate] = (), matrix: str = "H") -> None:
        super().__init__(estimates)
        self.matrix = matrix

    def plot(self, ax: "Axes | None" = None, **style: Any) -> "Figure":
        """The values against their rank, with error bars. `style` goes to Matplotlib."""
        from effsharp.plotting.spectra import plot_eigenvalues

        rows = [(each.value, each.error, each.converged) for each in self]
        return plot_eigenvalues(ax, rows, self.matrix, **style)

    def __repr__(self) -> str:
        rows = [(i, with_error(e.value, e.error), e.converged) for i, e in enumerate(self, 1)]
        return aligned([("", f"eigenvalue of {self.matrix}", "converged"), *rows])


def warn_unconverged(what: str, value: float, error: float, tol: float) -> None:
    warn(
        f"{what} did not converge to tol={tol:g}: {value:.6g} ± {error:.2g}. Raise max_steps or "
        "loosen tol. If the error does not fall, the model's precision, or that of finite "
        "differences, is too low for this tol and damping, or the preconditioner is not symmetric. "
        "model.double() gives more.",
        ConvergenceWarning,
    )
