"""The spectral density, as the nodes and weights of `effsharp.Density`. For any size of model."""

from collections.abc import Iterator
from typing import Any

from pydantic import PositiveInt

from effsharp.experiments.loop.state import Observer, Row, Run
from effsharp.experiments.probes._spectral import SpectralProbe


class Settings(SpectralProbe):
    starts: PositiveInt = 4
    """The random vectors."""
    nodes: PositiveInt = 64
    """The Lanczos steps from each."""

    def attach(self, run: Run, label: str) -> Observer:
        from effsharp.curvature.operator import Curvature

        def measure(*objective: Any, **options: Any) -> Iterator[Row]:
            found = Curvature(*objective, **options).density(self.starts, self.nodes)
            for node, weight in zip(found.nodes.tolist(), found.weights.tolist(), strict=True):
                yield {"node": node, "weight": weight}

        return self.observer(run, label, measure)
