"""The norms that Lemma 1 bounds, measured."""

from torch import Tensor, nn

from effsharp.curvature.measure import as_estimate
from effsharp.curvature.preconditioners.choice import build_pencil
from effsharp.curvature.products.objective import Objective
from effsharp.curvature.solvers.lanczos import Lanczos
from effsharp.curvature.vectors import Layout
from effsharp.optim.sgn.jacobian import linearise


def gradient_norms(model: nn.Module, x: Tensor) -> Tensor:
    """‖∇φ(xᵢ)‖ for each row of x."""
    return linearise(model, x, Layout(model.parameters()))[1].norm(dim=1)


def hessian_norm(model: nn.Module, x: Tensor, tol: float = 1e-4) -> float:
    """‖∇²φ(x)‖₂ for a batch of one input."""
    objective = Objective(model, lambda output, _: output.sum(), (x, None))
    with objective.isolation:
        solver = Lanczos(build_pencil(objective, "hessian", None, 0.0), tol)
        return abs(as_estimate(solver.extreme("magnitude"), solver, objective).value)
