"""The outermost eigenvalues. For any size of model."""

from collections.abc import Iterator
from typing import Any, Self

from pydantic import NonNegativeInt, model_validator

from effsharp.experiments.loop.state import Observer, Row, Run
from effsharp.experiments.probes._spectral import SpectralProbe


class Settings(SpectralProbe):
    """`rank` is 1 for the largest and −1 for the smallest."""

    top: NonNegativeInt = 5
    bottom: NonNegativeInt = 0

    @model_validator(mode="after")
    def _asks_for_some(self) -> Self:
        if not self.top + self.bottom:
            raise ValueError("top and bottom are both 0")
        return self

    def attach(self, run: Run, label: str) -> Observer:
        from effsharp.curvature.operator import Curvature

        def measure(*objective: Any, **options: Any) -> Iterator[Row]:
            matrix = Curvature(*objective, **options)
            ends = (1, self.top, matrix.largest), (-1, self.bottom, matrix.smallest)
            for sign, count, solve in (end for end in ends if end[1]):
                for rank, found in enumerate(solve(min(count, matrix.shape[0]), self.tol), 1):
                    row = {"rank": sign * rank, "eigenvalue": found.value, "error": found.error}
                    yield row | {"converged": found.converged}

        return self.observer(run, label, measure)
