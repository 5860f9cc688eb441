"""Follow the largest eigenvalue of a slowly changing pencil with few products.

Refining the last eigenvector takes two or three products. Making sure that no other eigenvalue
has overtaken it takes several times that, and need not be done every time: by Weyl's inequality
the others have risen by no more than the operator has changed, which one product can gauge.
"""

import math
from dataclasses import dataclass

from torch import Tensor

from effsharp.curvature.solvers.lanczos import Eigenpair, Lanczos, Start, private_generator

# The gauge is probabilistic, so a full search is made after this many refinements regardless.
MAX_REFINEMENTS = 7
# Refinement is tried only while successive eigenvectors overlap by this much.
_SLOW_OVERLAP = 0.99
# The gauge sees the runner-up at full strength, and every other direction at about this.
_BACKGROUND = 0.25
# How much of the runner-up goes into a search, so that it stays in view near a crossing.
_RUNNER_UP = 0.25


@dataclass
class _Reference:
    """From the last full search: a `ceiling` on the other eigenvalues, and image = A · gauge."""

    ceiling: float
    runner_up: Tensor
    gauge: Tensor
    image: Tensor
    uses: int = 0


class Tracker:
    """Solves a sequence of pencils, each from the eigenvector of the one before."""

    def __init__(self) -> None:
        self._start: Tensor | None = None
        self._reference: _Reference | None = None
        # The last eigenvalue, and the last eigenvectors in the pencil's coordinates.
        self._value, self._dimension = 0.0, 0
        self._recent: list[Tensor] = []

    def solve(self, solver: Lanczos) -> Eigenpair:
        pencil = solver.pencil
        if self._dimension != pencil.layout.dimension:
            self._dimension = pencil.layout.dimension
            self._start, self._reference, self._recent = None, None, []  # weights were (un)frozen
        pencil.begin(solver.tol)
        pair = self._refined(solver) or self._searched(solver)
        self._start, self._value = pencil.to_weights(pair.vectors[0]), pair.value
        if pencil.metric is None:  # under any other metric, lengths change from step to step
            vector = pair.vectors[0]
            overlap = pencil.layout.dot(vector, self._recent[-1]) if self._recent else 1.0
            earlier = self._recent[-1:] if abs(overlap) > _SLOW_OVERLAP else []
            self._recent = [*earlier, vector if overlap > 0 else -vector]
        return pair

    def _refined(self, solver: Lanczos) -> Eigenpair | None:
        reference = self._reference
        if reference is None or reference.uses == MAX_REFINEMENTS:
            return None
        reference.uses += 1
        change = solver.pencil.product(reference.gauge).sub_(reference.image)
        ceiling = reference.ceiling + solver.pencil.layout.norm(change)
        if not 0 < self._value > ceiling:
            return None
        first = 2 * self._recent[-1] - self._recent[0]  # the eigenvector turns at a steady rate
        first.add_(change, alpha=1 / self._value)  # holds any direction that has leapt up
        (pair,) = solver.run(first, "trusted")
        same = abs(solver.pencil.layout.dot(pair.vectors[0], self._recent[-1])) > _SLOW_OVERLAP
        return pair if same and pair.converged and pair.value > ceiling else None

    def _searched(self, solver: Lanczos) -> Eigenpair:
        pencil, generator = solver.pencil, private_generator(solver.seed)
        first = solver.first_dual(generator, self._start)
        if self._reference is not None:
            first.add_(self._reference.runner_up, alpha=_RUNNER_UP * pencil.layout.norm(first))
        self._reference = None
        kind: Start = "cold" if self._start is None else "warm"
        pair, *others = solver.run(first, kind, runners_up=int(bool(self._recent)))
        if others and abs(pencil.layout.dot(pair.vectors[0], self._recent[-1])) > _SLOW_OVERLAP:
            runner_up = others[0].vectors[0]
            gauge = pencil.noise(generator).sign_().mul_(_BACKGROUND)
            gauge.add_(runner_up, alpha=math.copysign(1, pencil.layout.dot(gauge, runner_up)))
            ceiling = others[0].value + others[0].error
            self._reference = _Reference(ceiling, runner_up, gauge, pencil.product(gauge))
        return pair
