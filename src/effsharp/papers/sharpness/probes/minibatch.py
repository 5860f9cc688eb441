"""S_eff on random mini-batches, each beside its bound. Dense, for small models."""

from collections.abc import Iterator
from dataclasses import asdict

from pydantic import Field, PositiveFloat, PositiveInt

from effsharp.errors import InputError
from effsharp.experiments.loop.state import Observer, Row, Run, Sampler
from effsharp.experiments.specs.components import PeriodicProbe


class Settings(PeriodicProbe):
    damping: PositiveFloat
    sizes: tuple[PositiveInt, ...] = Field(min_length=1)
    draws: PositiveInt
    """Batches of each size, each without replacement. The whole data set is taken once."""

    @property
    def uses_empirical_fisher(self) -> bool:
        return True

    def attach(self, run: Run, label: str) -> Observer:
        import torch

        from effsharp.curvature.bounds.dense import dense_curvature
        from effsharp.papers.sharpness.minibatch import FullBatch

        model, loss_fn, (x, y) = run.objective()
        if max(self.sizes) > len(x):
            raise InputError(f"probes.{label}.sizes has {max(self.sizes)}, of {len(x)} examples.")

        def measure() -> Iterator[Row]:
            generator = torch.Generator().manual_seed(run.spec.seed + run.step)
            full = FullBatch(dense_curvature(model, loss_fn, (x, y)), self.damping)
            for size in self.sizes:
                for draw in range(self.draws if size < len(x) else 1):
                    chosen = torch.randperm(len(x), generator=generator)[:size]
                    batch = dense_curvature(model, loss_fn, (x[chosen], y[chosen]))
                    yield {"size": size, "draw": draw, **asdict(full.bound(batch))}

        return Sampler(run, label, self, measure)
