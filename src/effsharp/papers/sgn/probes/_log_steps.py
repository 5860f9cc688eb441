"""Probes whose steps suit a logarithmic axis."""

from __future__ import annotations

import math

from pydantic import PositiveInt

from effsharp.experiments.specs.components import Outline, PeriodicProbe


class LogSpacedProbe(PeriodicProbe):
    per_decade: PositiveInt | None = None
    """Also measure at this many steps for each factor of ten, from step 1."""

    def due_steps(self, spec: Outline) -> set[int]:
        due = super().due_steps(spec)
        if self.per_decade is None:
            return due
        count = math.ceil(self.per_decade * math.log10(spec.steps))
        return due | {spec.steps, *(round(10 ** (i / self.per_decade)) for i in range(count))}
