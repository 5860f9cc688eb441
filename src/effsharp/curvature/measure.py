"""Sharpness λ_max(H) and effective sharpness λ_max(P⁻¹H)."""

import dataclasses

from torch import Tensor, nn

from effsharp.curvature.errors import require_positive
from effsharp.curvature.estimate import Estimate, warn_unconverged
from effsharp.curvature.jackknife import jackknife_error
from effsharp.curvature.preconditioners.choice import PreconditionerChoice, build_pencil
from effsharp.curvature.products.batches import Data
from effsharp.curvature.products.forward import Examples
from effsharp.curvature.products.losses import LossFunction, Reduction
from effsharp.curvature.products.objective import Derivatives, Objective
from effsharp.curvature.ranks import Group, Ranks
from effsharp.curvature.shares import layer_shares
from effsharp.curvature.solvers.lanczos import MAX_STEPS, Eigenpair, Lanczos
from effsharp.curvature.solvers.pencil import Pencil


def sharpness(
    model: nn.Module,
    loss_fn: LossFunction,
    data: Data,
    tol: float = 1e-4,
    *,
    start: Tensor | None = None,
    seed: int = 0,
    reduction: Reduction = None,
    examples: Examples = None,
    derivatives: Derivatives = "auto",
    max_steps: int = MAX_STEPS,
    spread: int | None = None,
    group: Group = None,
) -> Estimate:
    """λ_max(H): the largest eigenvalue, signed, of the Hessian of the loss on all of `data`.

    The arguments are those of `effective_sharpness`.
    """
    return effective_sharpness(
        model,
        loss_fn,
        data,
        None,
        tol=tol,
        start=start,
        seed=seed,
        reduction=reduction,
        examples=examples,
        derivatives=derivatives,
        max_steps=max_steps,
        spread=spread,
        group=group,
    )


def effective_sharpness(
    model: nn.Module,
    loss_fn: LossFunction,
    data: Data,
    preconditioner: PreconditionerChoice | None = "empirical_fisher",
    damping: float = 1e-3,
    tol: float = 1e-4,
    *,
    start: Tensor | None = None,
    seed: int = 0,
    reduction: Reduction = None,
    examples: Examples = None,
    derivatives: Derivatives = "auto",
    max_steps: int = MAX_STEPS,
    spread: int | None = None,
    group: Group = None,
) -> Estimate:
    """S_eff = λ_max(P⁻¹H), the largest λ with Hv = λPv.

    Args:
        model: Measured in the mode that it is in, over the parameters that require gradients.
        loss_fn: `loss_fn(output, target)`, a scalar.
        data: An `(x, y)` pair, a dict, or an iterable of such batches.
        preconditioner: "empirical_fisher", "gauss_newton", "diagonal_fisher", "block_fisher" or
            "kfac"; an optimizer, for the P of its latest step; or a function v ↦ P⁻¹v.
        damping: γ, added to a preconditioner that is given by name.
        tol: The relative residual to reach.
        start: An earlier `Estimate.vector`, to refine. Larger eigenvalues are then ruled out.
        seed: Fixes the solver's start, dropout masks, shuffling and augmentation.
        reduction: How a loss that is not built in combines examples: "mean", "sum", or a function
            from a batch's target to the denominator of its mean. By default it is measured.
        examples: `examples(inputs, target)` counts a batch's examples, where shapes do not tell.
        derivatives: "auto" checks autograd's second derivatives where they are in doubt, and takes
            finite differences if they are wrong. "autograd" and "differences" leave no choice.
        max_steps: The most Lanczos steps to take.
        spread: A number of groups k. Fills `Estimate.spread` by k more solves, each without one.
        group: A process group. Each of its ranks calls with its own shard of the data, and gets
            the value of the whole.
    """

    def measure(objective: Objective, start: Tensor | None) -> Estimate:
        with objective.isolation:
            pencil = build_pencil(objective, "hessian", preconditioner, damping)
            solver = Lanczos(pencil, tol, seed, max_steps)
            pair = solver.extreme("largest") if start is None else solver.outermost(start)
            return as_estimate(pair, solver, objective)

    def on(data: Data, derivatives: Derivatives) -> Objective:
        return Objective(
            model, loss_fn, data, reduction, seed, examples, derivatives, tol, ranks=ranks
        )

    def on_subset(subset: Data) -> float:
        return measure(on(subset, objective.derivatives), estimate.vector).value

    with (ranks := Ranks(group)).together():
        require_positive(tol=tol)
        ranks.require_same(spread=spread, **{"whether there is a start": start is not None})
        estimate = measure(objective := on(data, derivatives), start)
        if spread is None:
            return estimate
        return dataclasses.replace(estimate, spread=jackknife_error(objective, spread, on_subset))


def as_estimate(pair: Eigenpair, solver: Lanczos, objective: Objective) -> Estimate:
    """Report an eigenpair, with a warning if it has not converged."""
    if not pair.converged:
        warn_unconverged("the eigenvalue", pair.value, pair.error, solver.tol)
    return estimate_of(pair, solver.pencil, objective)


def estimate_of(pair: Eigenpair, pencil: Pencil, objective: Objective) -> Estimate:
    vector = pencil.to_weights(pair.vectors[0])
    return Estimate(
        pair.value,
        pair.error,
        pair.converged,
        pencil.products,
        objective.known_samples,
        vector,
        derivatives=objective.derivatives,
        shares=layer_shares(pair.vectors, objective.layout, objective.layers),
    )
