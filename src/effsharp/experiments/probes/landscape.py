"""A slice through the loss, as `effsharp.landscape` gives it. For any size of model."""

import math
from collections.abc import Iterator
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from effsharp.experiments.loop.state import Observer, Row, Run
from effsharp.experiments.probes._spectral import SpectralProbe


class Settings(SpectralProbe):
    """A row has the `loss` at θ + a·d₁ + b·d₂, and the `quadratic` model's."""

    directions: Literal["hessian", "random"] = "hessian"
    radius: float = Field(default=1.0, gt=0)
    points: int = Field(default=21, ge=2, le=201)

    @model_validator(mode="after")
    def _settings_fit(self) -> Self:
        if self.preconditioned and self.directions == "random":
            raise ValueError("random directions cannot be preconditioned")
        return self

    def attach(self, run: Run, label: str) -> Observer:
        import numpy as np

        from effsharp.curvature.slices import landscape

        def measure(*objective: Any, **options: Any) -> Iterator[Row]:
            options |= {"directions": self.directions, "radius": self.radius, "tol": self.tol}
            options["points"] = self.points
            found = landscape(*objective, **options)
            model = found.losses * math.nan if found.slopes is None else found.quadratic
            for index, loss in np.ndenumerate(found.losses):
                a, b = [*(float(found.offsets[i]) for i in index), 0.0][:2]
                yield {"a": a, "b": b, "loss": float(loss), "quadratic": float(model[index])}

        return self.observer(run, label, measure)
