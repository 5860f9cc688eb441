"""A curvature matrix as an operator, and its spectrum."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from scipy.sparse.linalg import LinearOperator
from torch import Tensor, nn

from effsharp.curvature.errors import (
    ConvergenceWarning,
    require_choice,
    require_count,
    require_positive,
    warn,
)
from effsharp.curvature.estimate import Eigenvalues, Estimate
from effsharp.curvature.fingerprint import Fingerprint
from effsharp.curvature.measure import as_estimate
from effsharp.curvature.preconditioners.choice import PreconditionerChoice, build_pencil
from effsharp.curvature.products.batches import Data
from effsharp.curvature.products.forward import Examples
from effsharp.curvature.products.losses import LossFunction, Reduction
from effsharp.curvature.products.objective import Derivatives, Objective
from effsharp.curvature.products.passes import MATRICES, Matrix
from effsharp.curvature.ranks import Group, Ranks
from effsharp.curvature.solvers.lanczos import MAX_STEPS, End, Lanczos, private_generator
from effsharp.curvature.solvers.quadrature import Density, estimate_density
from effsharp.curvature.solvers.trace import estimate_trace

_PRODUCT_TOL = 1e-5
_SYMBOLS = {"hessian": "H", "gauss_newton": "G", "empirical_fisher": "F"}


class Curvature:
    """P⁻¹A at the present weights, where A is "hessian", "gauss_newton" or "empirical_fisher".

    The other arguments are those of `effective_sharpness`, and without a preconditioner P = I.
    Vectors are flat over the trainable parameters, in the model's order. Once the weights have
    changed, make a new one. With `group`, every rank makes the same calls. `operator @ v` is P⁻¹Av,
    for a vector or for each column of a matrix, and `shape` is (d, d).
    """

    def __init__(
        self,
        model: nn.Module,
        loss_fn: LossFunction,
        data: Data,
        matrix: Matrix = "hessian",
        preconditioner: PreconditionerChoice | None = None,
        damping: float = 1e-3,
        *,
        seed: int = 0,
        reduction: Reduction = None,
        examples: Examples = None,
        derivatives: Derivatives = "auto",
        group: Group = None,
    ) -> None:
        with (ranks := Ranks(group)).together():
            require_choice("matrix", matrix, MATRICES)
            self._objective = Objective(
                model, loss_fn, data, reduction, seed, examples, derivatives, ranks=ranks
            )
            self._pencil = build_pencil(self._objective, matrix, preconditioner, damping)
            self._fingerprint = Fingerprint(model)
        self.shape = (self._objective.layout.dimension,) * 2
        self._name = ("" if preconditioner is None else "P⁻¹") + _SYMBOLS[matrix]

    def __repr__(self) -> str:
        return f"Curvature: {self._name} over {self.shape[0]:,} weights"

    def __matmul__(self, vector: Tensor) -> Tensor:
        """P⁻¹Av, for a vector or for each column of a matrix."""
        with self._objective.ranks.together():
            return self._times(self._pencil.apply, vector)

    def largest(self, k: int = 1, tol: float = 1e-4, max_steps: int = MAX_STEPS) -> Eigenvalues:
        """The `k` largest eigenvalues, descending and with multiplicity, and their vectors."""
        return self._eigenpairs("largest", k, tol, max_steps)

    def smallest(self, k: int = 1, tol: float = 1e-4, max_steps: int = MAX_STEPS) -> Eigenvalues:
        """The `k` smallest eigenvalues, ascending and with multiplicity, and their vectors."""
        return self._eigenpairs("smallest", k, tol, max_steps)

    def trace(self, tol: float = 1e-2, max_probes: int = 1000) -> Estimate:
        """The trace, until two standard errors are within `tol` of it. Exact if d ≤ max_probes."""
        require_positive(tol=tol)
        require_count(max_probes=max_probes)
        generator = private_generator(self._objective.seed)
        with self._measuring():
            value, error, converged = estimate_trace(self._pencil, tol, max_probes, generator)
        error += self._objective.difference_error * abs(value)
        if not converged:
            warn(
                f"the trace did not converge to tol={tol:g}: {value:.6g} ± {error:.2g}. "
                "Raise max_probes or loosen tol.",
                ConvergenceWarning,
            )
        counts = self._pencil.products, self._objective.known_samples
        return Estimate(value, error, converged, *counts, derivatives=self._objective.derivatives)

    def density(self, probes: int = 8, steps: int = 64) -> Density:
        """The distribution of the eigenvalues, at the cost of `probes` · `steps` products."""
        require_count(probes=probes, steps=steps)
        generator = private_generator(self._objective.seed)
        with self._measuring():
            return estimate_density(self._pencil, probes, steps, generator, self._name)

    def to_scipy(self) -> LinearOperator:
        """The same operator on NumPy arrays. With a preconditioner it is not symmetric."""
        if self._objective.layout.is_sharded:
            raise ValueError("to_scipy needs whole vectors, but FSDP2 shards them")

        def on_arrays(apply: Callable[[Tensor], Tensor]) -> Callable[[np.ndarray], np.ndarray]:
            return lambda array: self._times(apply, torch.from_numpy(array.copy())).cpu().numpy()

        return LinearOperator(
            self.shape,
            matvec=on_arrays(self._pencil.apply),
            rmatvec=on_arrays(self._pencil.apply_transposed),
            dtype=np.float64 if self._objective.layout.dtype == torch.float64 else np.float32,
        )

    @contextmanager
    def _measuring(self) -> Iterator[None]:
        with self._objective.ranks.together():
            self._fingerprint.require_same()
            with self._objective.isolation:
                yield

    def _times(self, apply: Callable[[Tensor], Tensor], vector: Tensor) -> Tensor:
        layout = self._objective.layout
        if vector.ndim not in (1, 2) or len(vector) != layout.size or vector.is_complex():
            raise ValueError(
                f"expected a real vector of length {layout.size}, or a matrix of such columns, "
                f"got {vector.dtype} of shape {tuple(vector.shape)}"
            )
        if vector.ndim == 2:
            return torch.stack([self._times(apply, column) for column in vector.T], dim=1)
        self._pencil.begin(_PRODUCT_TOL)
        with self._measuring():
            image = apply(layout.cast(vector.detach()).contiguous())
        if (error := self._pencil.solve_error) > _PRODUCT_TOL:
            warn(f"the preconditioner's solve reached only {error:.2g}", ConvergenceWarning)
        return layout.cast(image)

    def _eigenpairs(self, end: End, k: int, tol: float, max_steps: int) -> Eigenvalues:
        require_count(k=k)
        if k > self.shape[0]:
            raise ValueError(f"k is {k}, but the model has {self.shape[0]} trainable weights")
        with self._measuring():
            solver = Lanczos(self._pencil, tol, self._objective.seed, max_steps)
            found = [as_estimate(pair, solver, self._objective) for pair in solver.several(end, k)]
        return Eigenvalues(found, self._name)
