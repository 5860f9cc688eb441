"""Effective sharpness beside its bounds, from products alone."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from effsharp.curvature.errors import require_choice, require_positive
from effsharp.curvature.estimate import warn_unconverged
from effsharp.curvature.preconditioners.audit import Audit
from effsharp.curvature.preconditioners.choice import FISHERS, Fisher, damped_fisher, row_count
from effsharp.curvature.preconditioners.fisher import DampedFisher
from effsharp.curvature.products.batches import Data
from effsharp.curvature.products.forward import Examples
from effsharp.curvature.products.losses import LossFunction, Reduction
from effsharp.curvature.products.objective import Derivatives, Objective
from effsharp.curvature.products.passes import Matrix
from effsharp.curvature.progress import Progress
from effsharp.curvature.solvers.conjugate_gradients import ConjugateGradients
from effsharp.curvature.solvers.lanczos import MAX_STEPS, Eigenpair, Lanczos
from effsharp.curvature.solvers.pencil import Pencil
from effsharp.curvature.vectors import dot
from effsharp.plotting.display import Tabulated

RAYLEIGH_VECTORS = 64
RAYLEIGH_CUTOFF = 1e-10


@dataclass(frozen=True, repr=False)
class Bounds(Tabulated):
    """S_eff for P = F + γI, and what bounds it. Norms are spectral.

    Attributes:
        s_eff: λ_max(P⁻¹H).
        epsilon: ‖H − G‖.
        delta: ‖G − F‖.
        mu_min: λ_min(P), damping included.
        ideal_bound: 1 + ε/μ_min (Theorem IV.2), an upper bound only if G = F.
        general_bound: 1 + (ε + δ)/μ_min (Corollary IV.4), always an upper bound.
        rayleigh_lower: max vᵀHv/μ over P's leading eigenpairs (μ, v), always a lower bound.
            They are 64 at most, with F's eigenvalue above 10⁻¹⁰ of its largest.
        converged: Whether every solve met the tolerance.
        samples: The number of examples, if it is known.
        s_eff_error, epsilon_error, delta_error: The absolute residuals of those three solves.
    """

    s_eff: float
    epsilon: float
    delta: float
    mu_min: float
    ideal_bound: float
    general_bound: float
    rayleigh_lower: float
    converged: bool
    samples: int | None
    s_eff_error: float
    epsilon_error: float
    delta_error: float


def stability_bounds(
    model: nn.Module,
    loss_fn: LossFunction,
    data: Data,
    fisher: Fisher = "empirical_fisher",
    damping: float = 1e-3,
    tol: float = 1e-4,
    *,
    seed: int = 0,
    reduction: Reduction = None,
    examples: Examples = None,
    derivatives: Derivatives = "auto",
    max_steps: int = MAX_STEPS,
) -> Bounds:
    """Measure S_eff, ε, δ and μ_min, with F the "empirical_fisher" or "gauss_newton".

    The other arguments are those of `effective_sharpness`.
    """
    require_choice("fisher", fisher, FISHERS)
    require_positive(damping=damping, tol=tol)
    objective = Objective(model, loss_fn, data, reduction, seed, examples, derivatives, tol)
    solves = _Solves(objective, fisher, tol, max_steps)
    with objective.isolation:
        metric = damped_fisher(objective, fisher, damping)
        s_eff = solves.effective_sharpness(metric)
        mu_min = solves.smallest_eigenvalue(metric)
        fisher_norm, quotients = 0.0, []
        with Progress("Rayleigh quotients", "products") as progress:
            for value, vector in solves.leading_eigenpairs(metric):
                fisher_norm = max(fisher_norm, value)
                curvature = dot(vector, objective.product("hessian", vector))
                quotients.append(curvature / (value + damping))
                progress.advance()
        del metric
        delta = solves.distance("δ", "gauss_newton", fisher, fisher_norm)
        epsilon = solves.distance("ε", "hessian", "gauss_newton", fisher_norm + delta)
    return Bounds(
        s_eff=s_eff,
        epsilon=epsilon,
        delta=delta,
        mu_min=mu_min,
        ideal_bound=1 + epsilon / mu_min,
        general_bound=1 + (epsilon + delta) / mu_min,
        # Every vector is an eigenvector of F = 0, the one that attains S_eff among them.
        rayleigh_lower=max(quotients, default=s_eff),
        converged=solves.converged,
        samples=objective.known_samples,
        s_eff_error=solves.errors["S_eff"],
        epsilon_error=solves.errors["ε"],
        delta_error=solves.errors.get("δ", 0.0),
    )


@dataclass
class _Solves:
    """The eigenproblems behind the bounds, and whether they have all converged."""

    objective: Objective
    fisher: Fisher
    tol: float
    max_steps: int
    converged: bool = True
    errors: dict[str, float] = field(default_factory=dict)

    def effective_sharpness(self, metric: DampedFisher | ConjugateGradients) -> float:
        product = functools.partial(self.objective.product, "hessian")
        audit = Audit(self.objective, "hessian", self.fisher, metric.damping)
        solver = self._solver(Pencil(product, self.objective.layout, metric, audit))
        return self._checked("S_eff", solver.extreme("largest"))

    def distance(self, name: str, first: Matrix, second: Matrix, scale: float) -> float:
        """‖first − second‖, for matrices of norm about `scale`."""
        if first == second:
            return 0.0

        def difference(vector: Tensor) -> Tensor:
            return self.objective.product(first, vector).sub_(
                self.objective.product(second, vector)
            )

        # A difference is known no better than its terms are.
        unknown = 4 * self.objective.difference_error * scale
        floor = 32 * torch.finfo(self.objective.layout.dtype).eps * scale + 8 * unknown
        pencil = Pencil(difference, self.objective.layout, audit=lambda *_: unknown)
        return abs(self._checked(name, self._solver(pencil, floor).extreme("magnitude")))

    def smallest_eigenvalue(self, metric: DampedFisher | ConjugateGradients) -> float:
        if isinstance(metric, DampedFisher):
            return metric.smallest_eigenvalue()
        if row_count(self.objective, self.fisher) < self.objective.layout.size:
            return metric.damping
        solver = self._solver(
            Pencil(metric.product, self.objective.layout), self.tol * metric.damping
        )
        pair = solver.extreme("smallest")
        # Ritz values approach from above, and too large a μ_min would void the bounds.
        return metric.damping + max(self._checked("μ_min", pair) - pair.error, 0.0)

    def leading_eigenpairs(
        self, metric: DampedFisher | ConjugateGradients
    ) -> Iterator[tuple[float, Tensor]]:
        if isinstance(metric, DampedFisher):
            yield from metric.leading_eigenpairs(RAYLEIGH_VECTORS, RAYLEIGH_CUTOFF)
            return
        layout = self.objective.layout
        count = min(RAYLEIGH_VECTORS, layout.size, row_count(self.objective, self.fisher))
        # A Ritz value is its vector's Rayleigh quotient, so the bound holds at any accuracy.
        solver = self._solver(Pencil(metric.product, layout), self.tol * metric.damping)
        pairs = solver.several("largest", count)
        cutoff = max(RAYLEIGH_CUTOFF, 16 * torch.finfo(layout.dtype).eps) * pairs[0].value
        yield from ((pair.value, pair.vectors[0]) for pair in pairs if pair.value > max(cutoff, 0))

    def _solver(self, pencil: Pencil, floor: float = 0.0) -> Lanczos:
        return Lanczos(pencil, self.tol, self.objective.seed, self.max_steps, floor)

    def _checked(self, name: str, pair: Eigenpair) -> float:
        self.errors[name] = pair.error
        if not pair.converged:
            self.converged = False
            warn_unconverged(name, pair.value, pair.error, self.tol)
        return pair.value
