"""Following the largest eigenvalue of a slowly changing pencil."""

from torch import Tensor

from effsharp.curvature.solvers.lanczos import Eigenpair, Lanczos

# The eigenvector is taken to turn at a steady rate while successive ones overlap by this much.
_SLOW_OVERLAP = 0.99


class Tracker:
    """Solves a sequence of pencils, each from where the eigenvectors of those before lead."""

    def __init__(self) -> None:
        self._recent: list[Tensor] = []

    def solve(self, solver: Lanczos) -> Eigenpair:
        pencil, layout = solver.pencil, solver.pencil.layout
        if any(layout.ranks.each(any(len(v) != layout.size for v in self._recent))):
            self._recent = []  # weights were frozen, or unfrozen
        start = 2 * self._recent[-1] - self._recent[0] if self._recent else None
        pair = solver.outermost(start)
        vector = pencil.to_weights(pair.vectors[0])
        overlap = layout.dot(vector, self._recent[-1]) if self._recent else 1.0
        earlier = self._recent[-1:] if abs(overlap) > _SLOW_OVERLAP else []
        self._recent = [*earlier, vector if overlap > 0 else -vector]
        return pair
