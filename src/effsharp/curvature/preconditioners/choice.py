"""Turn the `preconditioner=` argument into something that can solve."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from torch.optim import Optimizer

from effsharp.curvature.errors import require_choice, require_positive
from effsharp.curvature.preconditioners.audit import Audit
from effsharp.curvature.preconditioners.fisher import DampedFisher, block_fisher, diagonal_fisher
from effsharp.curvature.preconditioners.of_optimizers import Optimizers, Stepping
from effsharp.curvature.preconditioners.padding import Padding
from effsharp.curvature.preconditioners.per_example import (
    CoupledLossError,
    empirical_fisher_rows,
    gauss_newton_rows,
    output_hessian_roots,
)
from effsharp.curvature.preconditioners.rows import Rows
from effsharp.curvature.products.objective import Objective
from effsharp.curvature.products.passes import Matrix
from effsharp.curvature.solvers.conjugate_gradients import ConjugateGradients
from effsharp.curvature.solvers.pencil import Pencil
from effsharp.curvature.solvers.preconditioner import Preconditioner
from effsharp.curvature.vectors import Layout

Fisher = Literal["empirical_fisher", "gauss_newton"]
FISHERS = ("empirical_fisher", "gauss_newton")
NAMES = (*FISHERS, "diagonal_fisher", "block_fisher", "kfac")
PreconditionerChoice = str | Optimizers | Preconditioner | Callable[[Tensor], Tensor]

# Beyond this order a factorisation takes longer than conjugate gradients usually do.
MAX_EXACT_RANK = 6000


def build_pencil(
    objective: Objective, matrix: Matrix, choice: PreconditionerChoice | None, damping: float
) -> Pencil:
    objective.require_any_cut()
    name = choice if isinstance(choice, str) else None
    objective.ranks.require_same(matrix=matrix, preconditioner=name, damping=damping)
    product = functools.partial(objective.product, matrix)
    audit = Audit(objective, matrix, name, damping)
    return Pencil(product, objective.layout, _preconditioner(objective, choice, damping), audit)


def _preconditioner(
    objective: Objective, choice: PreconditionerChoice | None, damping: float
) -> Preconditioner | None:
    """The preconditioner that `choice` stands for, or `None` for the identity."""
    layout = objective.layout
    if choice is None:
        return None
    if isinstance(choice, Optimizer | list | tuple):
        return Stepping(choice).preconditioner(layout)
    if layout.is_sharded and choice not in FISHERS:
        raise ValueError(
            f"the preconditioner {choice!r} cannot be sharded. Under FSDP2, use "
            "'empirical_fisher', 'gauss_newton' or an optimizer."
        )
    if choice in ("block_fisher", "kfac") and layout.ranks.size > 1:
        raise ValueError(f"the preconditioner {choice!r} does not take group=")
    if isinstance(choice, Preconditioner):
        return _UserSolve(choice.solve, layout)
    if callable(choice):
        return _UserSolve(choice, layout)
    require_choice("preconditioner, unless an optimizer or a solve,", choice, NAMES)
    require_positive(damping=damping)
    if choice == "kfac":
        objective.require_count("K-FAC")
    objective.require_matrix(
        "gauss_newton" if choice in ("gauss_newton", "kfac") else "empirical_fisher"
    )
    with objective.isolation:
        if choice == "kfac":
            return _kronecker(objective, damping)
        rows = _rows(objective, "empirical_fisher")
        if choice == "diagonal_fisher":
            return diagonal_fisher(rows, layout, damping)
        if choice == "block_fisher":
            return block_fisher(rows, objective.samples, objective.model, layout, damping)
        fisher: Fisher = "gauss_newton" if choice == "gauss_newton" else "empirical_fisher"
        return damped_fisher(objective, fisher, damping)


def damped_fisher(
    objective: Objective, fisher: Fisher, damping: float
) -> DampedFisher | ConjugateGradients:
    """F + γI: factorised where its rank and the memory allow, and otherwise solved iteratively."""
    objective.require_matrix(fisher)
    has_all_rows = objective.ranks.size == 1 and not objective.layout.is_sharded
    if (
        has_all_rows
        and min(count := row_count(objective, fisher), objective.layout.size) <= MAX_EXACT_RANK
    ):
        try:
            return DampedFisher(_rows(objective, fisher), count, objective.layout, damping)
        except (MemoryError, CoupledLossError):
            pass  # the same matrix is still within reach of its products
    return ConjugateGradients(
        functools.partial(objective.product, fisher), damping, objective.layout
    )


def row_count(objective: Objective, fisher: Fisher) -> int:
    """An upper bound on the Fisher's rank."""
    if fisher == "empirical_fisher":
        return objective.samples
    return sum(f.numel() for graph in objective.graphs(record=True) for f in graph.outputs)


def _rows(objective: Objective, fisher: Fisher) -> Iterator[Rows]:
    rows_of = gauss_newton_rows if fisher == "gauss_newton" else empirical_fisher_rows
    for graph in objective.graphs(record=True):
        yield from rows_of(graph)


def _kronecker(objective: Objective, damping: float) -> Preconditioner:
    """K-FAC of G with the expectation over labels taken exactly, so that no seed decides it."""
    from effsharp.curvature.preconditioners.kronecker import (
        FactorSums,
        KroneckerPreconditioner,
        kronecker_layers,
    )

    layers = kronecker_layers(objective.model)
    sums = FactorSums(layers, torch.float64)  # or rounding would rival a small damping
    examples = 0
    for graph in objective.graphs(record=True):
        calls = graph.calls or []
        padding = Padding(graph.loss_fn, graph.loss, graph.target, graph.outputs, graph.size)
        sums.add_inputs(padding.removed_from(calls), 1 / objective.samples)
        examples += padding.examples
        for root in output_hessian_roots(graph):
            sums.add_gradients(calls, graph.outputs, graph.like_outputs(root), 1.0)
    sums.divide_inputs(examples / objective.samples)
    wide = Layout(objective.layout.parameters, torch.float64)
    return KroneckerPreconditioner(layers, sums.inverses(damping), wide)


@dataclass(frozen=True)
class _UserSolve:
    function: Callable[[Tensor], Tensor]
    layout: Layout

    def solve(self, vector: Tensor) -> Tensor:
        result = self.function(self.layout.cast(vector, copy=True))
        if not isinstance(result, Tensor) or result.shape != vector.shape:
            got = tuple(result.shape) if isinstance(result, Tensor) else type(result).__name__
            raise ValueError(
                f"the preconditioner's solve must return a tensor of shape ({len(vector)},), "
                f"got {got}"
            )
        return result.detach()
