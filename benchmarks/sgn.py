"""Times SGN's forms and its projection against dense linear algebra, on one thread.

python benchmarks/sgn.py [--size 2000] [--large 1000000]

Exits with 1 if a target is missed. The targets are for the default sizes.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable

import psutil
import torch
from scipy.optimize import brentq
from torch import Tensor, nn

from effsharp.curvature.vectors import Layout
from effsharp.optim.sgn.jacobian import linearise
from effsharp.optim.sgn.metric import ExactMetric
from effsharp.optim.sgn.optimizer import SGN
from effsharp.optim.sgn.projection import project
from effsharp.optim.sgn.row_store import RowStore
from effsharp.sgn_theory.network import Network

BATCH, ROWS, INPUTS = 16, 256, 9
FLAT = 1.25
"""The largest ratio of late to early cost that counts as flat."""


def milliseconds(function: Callable[[], object], repeats: int) -> float:
    """The median CPU time of a call."""
    times = []
    for _ in range(repeats):
        started = time.process_time()
        function()
        times.append(time.process_time() - started)
    return 1e3 * statistics.median(times)


def sphere(count: int, inputs: int) -> Tensor:
    return nn.functional.normalize(torch.randn(count, inputs))


def by_eigendecomposition(matrix: Tensor, offset: Tensor, radius: float) -> Tensor:
    values, vectors = torch.linalg.eigh(matrix)
    weights = offset @ vectors
    root = brentq(lambda mu: (weights / (1 + mu / values)).norm().item() - radius, 0, 1e9)
    return vectors @ (weights / (1 + root / values))


def exact_forms(size: int) -> list[bool]:
    """The linear algebra of a step on a network's Jacobians, once the metric holds `ROWS` rows."""
    model = Network(INPUTS, size // (INPUTS + 1)).double()
    layout = Layout(model.parameters())
    _, jacobian = linearise(model, sphere(ROWS + BATCH, INPUTS).double(), layout)
    history, block = jacobian.split([ROWS, BATCH])
    slopes, empty = torch.randn(BATCH).double(), RowStore(jacobian[:0])
    matrix = torch.eye(layout.size).double().addmm_(history.T, history)
    low_rank, dense = (
        ExactMetric(empty, dense_from, 1e10).extended(history, history[:, 0])[0].settled()
        for dense_from in (None, 1)
    )

    offset = torch.linalg.solve(matrix, slopes @ block)
    radius = 0.9 * offset.norm().item()
    error = project(offset, radius, dense.solve) - by_eigendecomposition(matrix, offset, radius)
    print(f"p = {layout.size:,}, B = {BATCH}; the projections differ by {error.norm():.1e}")
    eigen = milliseconds(lambda: by_eigendecomposition(matrix, offset, radius), 3)
    projections = [
        milliseconds(lambda m=metric: project(offset, radius, m.solve), 15)  # type: ignore[misc]
        for metric in (dense, low_rank)
    ]

    def fresh_step() -> Tensor:
        factor = torch.linalg.cholesky(matrix.addmm_(block.T, block))
        half = torch.linalg.solve_triangular(factor, (slopes @ block)[:, None], upper=False)
        return torch.linalg.solve_triangular(factor.T, half, upper=True)

    fresh = milliseconds(fresh_step, 15)
    dense_step = milliseconds(lambda: dense.extended(block, slopes)[0].settled(), 31)
    low_rank_step = milliseconds(lambda: low_rank.extended(block, slopes)[0].settled(), 31)
    results = [
        ("dense step", dense_step, "a fresh Cholesky solve", fresh, 5),
        (f"low-rank step, {ROWS} rows", low_rank_step, "a fresh Cholesky solve", fresh, 25),
        ("projection, dense", projections[0], "an eigendecomposition", eigen, 50),
        ("projection, low-rank", projections[1], "an eigendecomposition", eigen, 50),
    ]
    for name, own, peer, theirs, target in results:
        print(
            f"{name}: {own:.2f} ms, {theirs / own:.0f}× faster than {peer} ({theirs:.0f} ms); "
            f"target {target}×"
        )
    return [theirs / own >= target for _, own, _, theirs, target in results]


def large_sketch(size: int, steps: int = 44, warm_up: int = 4) -> list[bool]:
    """Whole steps of a float32 network, the Jacobian included."""
    model = Network(INPUTS, 2 * round(size**0.5 / 2), depth=2)
    optimizer = SGN(model, damping=1e-2, form="sketch", sketch_size=BATCH)

    def batch(count: int) -> tuple[Tensor, Tensor]:
        x = sphere(count, INPUTS)
        return x, torch.sin(2 * x[:, 0] + 2 * x[:, 1]) / 2

    x, y = batch(1024)
    before = nn.functional.mse_loss(model(x)[:, 0], y).item()
    times, memory = [], []
    for _ in range(steps):
        times.append(milliseconds(lambda: optimizer.step(*batch(BATCH)), 1))
        memory.append(psutil.Process().memory_info().rss / 1e9)
    after = nn.functional.mse_loss(model(x)[:, 0], y).item()
    count = sum(p.numel() for p in model.parameters())
    print(f"sketch, p = {count:,}: test error {before:.3g} → {after:.3g} in {steps} steps")
    met, quarter = [after < before], (steps - warm_up) // 4
    for unit, series in (("ms per step", times), ("GB resident", memory)):
        early, late = (statistics.median(series[warm_up:][s:][:quarter]) for s in (0, -quarter))
        print(f"  {unit}: {early:.3g} in the first quarter, {late:.3g} in the last")
        met.append(late <= FLAT * early)
    return met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=2000, help="weights, for the exact forms")
    parser.add_argument("--large", type=int, default=10**6, help="weights, for the sketch")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    if not all([*exact_forms(arguments.size), *large_sketch(arguments.large)]):
        sys.exit("A target was missed.")


if __name__ == "__main__":
    main()
