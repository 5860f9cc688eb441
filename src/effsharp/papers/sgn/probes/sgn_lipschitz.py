"""The left sides of Lemmas 1 and 6: their largest values over random points of the ball's edge."""

from collections.abc import Iterator

from pydantic import PositiveInt

from effsharp.experiments.loop.state import Observer, Row, Run, Sampler
from effsharp.experiments.specs.components import PeriodicProbe


class Settings(PeriodicProbe):
    points: PositiveInt
    """Each takes the Hessian at one training input, and the rest at all of them."""

    def attach(self, run: Run, label: str) -> Observer:
        import torch

        from effsharp.curvature.products.borrowing.isolation import substituted
        from effsharp.papers.sgn.probes._sgn_run import SGNRun
        from effsharp.sgn_theory.derivatives import hessian_norm

        view = SGNRun(run, label)
        layout, (x, y) = view.layout, run.dataset.train
        generator = torch.Generator().manual_seed(run.spec.seed)

        def sample(point: int) -> tuple[float, float, float]:
            shift = torch.randn(layout.size, generator=generator, dtype=layout.dtype)
            shift *= view.radius / shift.norm()
            with substituted(
                zip(layout.parameters, layout.split(view.centre - shift), strict=True)
            ):
                opposite = (view.model(x) - y).detach().flatten()
            with substituted(
                zip(layout.parameters, layout.split(view.centre + shift), strict=True)
            ):
                residuals, jacobian = view.linearise((x, y))
                hessian = hessian_norm(view.model, x[point % len(x), None])
            remainder = opposite - residuals + 2 * jacobian @ shift
            return jacobian.norm(dim=1).max().item(), hessian, remainder.abs().max().item()

        def measure() -> Iterator[Row]:
            columns = zip(*map(sample, range(self.points)), strict=True)
            names = ("gradient_norm", "hessian_norm", "remainder")
            yield dict(zip(names, map(max, columns), strict=True))

        return Sampler(run, label, self, measure)
