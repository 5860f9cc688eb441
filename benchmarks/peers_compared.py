"""effsharp beside curvlinops, PyHessian and hessian-eigenthings."""

import copy
import functools
import statistics
from collections.abc import Callable

import curvlinops
import hessian_eigenthings
import numpy as np
import pyhessian
import torch
from curvlinops.examples import IdentityLinearOperator
from peers_setup import (
    LOSS,
    header,
    interleaved,
    mlp,
    mnist,
    peak_memory,
    reset_peak_memory,
    resnet18,
    row,
    summary,
    timed,
)
from pyhessian.utils import hessian_vector_product
from scipy.sparse.linalg import eigsh
from torch import Tensor, nn

import effsharp

Data = tuple[Tensor, Tensor]
Solver = Callable[[nn.Module, Data, float, int], float]

ACCURACY = 1e-3
DAMPING = 1e-3
SEEDS = range(5)
TOLERANCES = (1e-1, 3e-2, 1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 3e-6, 1e-6)
# Each solver takes the loosest tolerance, from this one down, that gives ACCURACY.
SETTINGS = {"asked": ACCURACY, "tuned": TOLERANCES[0]}
TRAINING_STEPS = (0, 200)


def _curvlinops(kind: type, model: nn.Module, data: Data) -> curvlinops.HessianLinearOperator:
    return kind(model, LOSS, list(model.parameters()), [data], check_deterministic=False)


def _start(size: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(size, dtype=np.float32)


def _ours(model: nn.Module, data: Data, tol: float, seed: int) -> float:
    return effsharp.sharpness(model, LOSS, data, tol, seed=seed).value


def _arpack(model: nn.Module, data: Data, tol: float, seed: int) -> float:
    hessian = _curvlinops(curvlinops.HessianLinearOperator, model, data).to_scipy()
    return float(eigsh(hessian, 1, which="LA", tol=tol, v0=_start(hessian.shape[0], seed))[0][0])


def _power_iteration(model: nn.Module, data: Data, tol: float, seed: int) -> float:
    torch.manual_seed(seed)
    hessian = pyhessian.hessian(copy.deepcopy(model), LOSS, data=data, cuda=False)
    return hessian.eigenvalues(maxIter=2000, tol=tol)[0][0]


def _reference(model: nn.Module, data: Data, preconditioner: str | None) -> float:
    wide = copy.deepcopy(model).double(), LOSS, (data[0].double(), data[1])
    return effsharp.effective_sharpness(*wide, preconditioner, DAMPING, tol=1e-7).value


def sharpness() -> None:
    """λ_max(H) on the MLP: at tol = 1e-3, and at the loosest tol that is accurate for all seeds."""
    data = mnist(2000)
    solvers: dict[str, Solver] = {
        "effsharp": _ours,
        "curvlinops + ARPACK": _arpack,
        "PyHessian": _power_iteration,
    }
    header("GD steps", "Setting", "Solver", "tol", "Worst error", "CPU s", "Ratio")
    for steps in TRAINING_STEPS:
        model = mlp(data, steps)
        exact = _reference(model, data, None)

        @functools.cache
        def error(name: str, tol: float, model: nn.Module = model, exact: float = exact) -> float:
            return max(abs(solvers[name](model, data, tol, seed) / exact - 1) for seed in SEEDS)

        for setting, loosest in SETTINGS.items():
            ladder = [tol for tol in TOLERANCES if tol <= loosest]
            tols = {n: next(tol for tol in ladder if error(n, tol) <= ACCURACY) for n in solvers}
            seconds: dict[str, list[float]] = {name: [] for name in solvers}
            for seed in SEEDS:
                for name, solver in solvers.items():
                    work = functools.partial(solver, model, data, tols[name], seed)
                    seconds[name].append(timed(work)[0])
            for name, tol in tols.items():
                ratio = statistics.median(seconds[name]) / statistics.median(seconds["effsharp"])
                row(
                    steps,
                    setting,
                    name,
                    tol,
                    f"{error(name, tol):.0e}",
                    summary(seconds[name]),
                    ratio,
                )


def _arpack_with_cg(model: nn.Module, data: Data, tol: float) -> float:
    hessian = _curvlinops(curvlinops.HessianLinearOperator, model, data)
    fisher = _curvlinops(curvlinops.EFLinearOperator, model, data)
    shapes = [tuple(p.shape) for p in model.parameters()]
    damped = fisher + DAMPING * IdentityLinearOperator(shapes, torch.device("cpu"), torch.float32)
    # A tiny `eps` keeps the guard against division by zero from freezing CG before its tolerance.
    inverse = curvlinops.CGInverseLinearOperator(damped, tolerance=tol, eps=1e-30)
    values, _ = eigsh(
        hessian.to_scipy(),
        1,
        M=damped.to_scipy(),
        Minv=inverse.to_scipy(),
        which="LA",
        tol=tol,
        v0=_start(hessian.shape[0], 0),
    )
    return float(values[0])


def effective_sharpness() -> None:
    """S_eff under the empirical Fisher on the trained MLP, asked and tuned as for λ_max(H)."""
    data = mnist(2000)
    model = mlp(data, TRAINING_STEPS[-1])

    def ours(model: nn.Module, data: Data, tol: float) -> float:
        return effsharp.effective_sharpness(model, LOSS, data, damping=DAMPING, tol=tol).value

    ours(model, (data[0][:4], data[1][:4]), ACCURACY)  # loads the code
    before = reset_peak_memory()
    ours(model, data, ACCURACY)
    print(f"\nPeak memory beyond the model and data: {peak_memory() - before:.0f} MB")
    exact = _reference(model, data, "empirical_fisher")
    header("Setting", "Solver", "tol", "S_eff", "Error", "CPU s", "Ratio")
    for setting, loosest in SETTINGS.items():
        baseline = None
        for name, solver in (("effsharp", ours), ("curvlinops + ARPACK + CG", _arpack_with_cg)):
            for tol in (tol for tol in TOLERANCES if tol <= loosest):
                seconds, value = timed(functools.partial(solver, model, data, tol))
                if (error := abs(value / exact - 1)) <= ACCURACY:
                    break
            baseline = baseline or seconds
            row(setting, name, tol, f"{value:.2f}", f"{error:.0e}", seconds, seconds / baseline)


def resnet_product() -> None:
    """One Hessian-vector product on ResNet-18 with 32 images."""
    model, data = resnet18(32)
    ours = effsharp.Curvature(model, LOSS, data)
    vector = torch.randn(ours.shape[0])
    parameters = list(model.parameters())
    pieces = vector.split([p.numel() for p in parameters])
    pieces = [piece.view_as(p) for piece, p in zip(pieces, parameters, strict=True)]
    linear_operator = _curvlinops(curvlinops.HessianLinearOperator, model, data)
    kept = pyhessian.hessian(copy.deepcopy(model), LOSS, data=data, cuda=False)
    eigenthings = hessian_eigenthings.HessianOperator(
        model, [data], hessian_eigenthings.supervised_loss(LOSS)
    )
    work = {
        "effsharp": lambda: ours @ vector,
        "PyHessian": lambda: hessian_vector_product(kept.gradsH, kept.params, pieces),
        "curvlinops": lambda: linear_operator @ vector,
        "hessian-eigenthings": lambda: eigenthings.matvec(vector),
    }
    seconds = interleaved(work, rounds=5)
    header("Library", "CPU s", "Ratio")
    for name, times in seconds.items():
        row(name, summary(times), statistics.median(times) / statistics.median(seconds["effsharp"]))
    expected = work["curvlinops"]()
    print(
        f"\nDifference from curvlinops: {(ours @ vector - expected).norm() / expected.norm():.0e}"
    )
