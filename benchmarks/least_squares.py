"""`GaussNewton.fit` beside its rivals, on curves with known minima and on real tables.

python benchmarks/least_squares.py curves|tables design|aside

The design was settled on the odd-numbered problems, and on the tables diabetes and wine.
"""

import argparse
import copy
import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
import torch_levenberg_marquardt as peer
from least_squares_problems import PROBLEMS, Problem
from peers_setup import header, row
from scipy.optimize import curve_fit, least_squares
from sklearn import datasets
from sklearn.linear_model import LogisticRegression, Ridge
from torch import Tensor, nn

from effsharp.optim import GaussNewton

TABLES = {"design": ("diabetes", "wine"), "aside": ("digits", "breast_cancer", "iris")}
SEEDS, MOST_STEPS = range(5), 2000
Pair = tuple[Tensor, Tensor]


class Formula(nn.Module):
    """Its outputs are the residuals, for targets of zero."""

    def __init__(self, problem: Problem, start: Tensor) -> None:
        super().__init__()
        self.problem, self.x = problem, nn.Parameter(start.clone())

    def forward(self, _: Tensor) -> Tensor:
        return self.problem.residuals(self.x)[:, None]


def on_arrays(function: Callable[[Tensor], Tensor]) -> Callable[[np.ndarray], np.ndarray]:
    return lambda x: function(torch.tensor(x)).numpy()


def solve_curve(problem: Problem, start: Tensor) -> dict[str, Any]:
    """Each method's weights and Jacobians, and how ours ended."""
    function, jacobian = map(on_arrays, (problem.residuals, torch.func.jacrev(problem.residuals)))
    zeros, found = torch.zeros_like(problem.residuals(start))[:, None], {}
    fit = GaussNewton(model := Formula(problem, start)).fit(zeros, zeros)
    found["GaussNewton"] = model.x.detach(), fit.steps
    for method in ("trf", "lm"):
        try:
            own = least_squares(
                function, start.numpy(), jacobian, method=method, max_nfev=MOST_STEPS
            )
            found[method] = torch.tensor(own.x), own.njev
        except ValueError:  # it has stepped to where the Jacobian is not finite
            found[method] = start, MOST_STEPS
    x = model.x.detach().numpy()
    residuals, columns = function(x), jacobian(x)
    lengths = np.linalg.norm(columns, axis=0) * np.linalg.norm(residuals)
    cosine = np.nan_to_num(np.abs(residuals @ columns) / lengths).max()
    mismatch = 0.0
    if fit.standard_errors is not None and min(problem.minima) > 0:
        model_of, slopes = (lambda _, *p, f=f: f(np.array(p)) for f in (function, jacobian))
        covariance = curve_fit(model_of, 0 * residuals, 0 * residuals, x, jac=slopes, maxfev=10**5)[
            1
        ]
        mismatch = np.abs(fit.standard_errors.numpy() / np.diag(covariance) ** 0.5 - 1).max()
    is_stationary = cosine < 1e-5 or residuals @ residuals < 1e-20
    return {"runs": found, "is_false": fit.converged and not is_stationary, "fit": fit} | {
        "mismatch": mismatch
    }


def curves(half: str) -> None:
    """From each problem's start, and from 10 and 100 times that."""
    header("Problem", "Start", "GaussNewton", "trf", "lm", "Converged")
    solved: dict[str, dict[Any, int]] = {name: {} for name in ("GaussNewton", "trf", "lm")}
    ends = []
    for name, problem in PROBLEMS.items():
        for factor in (1, 10, 100) if problem.number % 2 == (half == "design") else ():
            start = torch.tensor(problem.start, dtype=torch.float64)
            start = factor * (start if start.any() or factor == 1 else start + 1)
            if not problem.residuals(start).square().sum().isfinite():
                continue
            ends.append(end := solve_curve(problem, start))
            cells = []
            for method, (x, steps) in end["runs"].items():
                total = problem.residuals(x).square().sum().item()
                if any(abs(total - least) <= 1e-4 * least + 1e-12 for least in problem.minima):
                    solved[method][name, factor] = steps
                cells.append(steps if (name, factor) in solved[method] else f"missed: {total:.3g}")
            row(name, factor, *cells, end["fit"].converged)
    common = set.intersection(*map(set, solved.values()))
    header(
        "Method", f"Solved, of {len(ends)}", "Missed of trf's", "Median Jacobians where all solve"
    )
    for method, own in solved.items():
        median = statistics.median(own[case] for case in common)
        row(method, len(own), len(solved["trf"].keys() - own.keys()), median)
    print(f"\nConverged at a point that is not stationary: {sum(e['is_false'] for e in ends)}")
    errors = [end["mismatch"] for end in ends if end["mismatch"]]
    print(f"Standard errors against curve_fit's, in {len(errors)} fits: within {max(errors):.1g}")


def table(name: str, seed: int) -> tuple[list[Pair], nn.Module, nn.Module]:
    """60% to train, 20% to validate and 20% to test, standardised, and a tanh network."""
    torch.manual_seed(seed)
    x, y = map(torch.tensor, getattr(datasets, f"load_{name}")(return_X_y=True))
    parts = torch.randperm(len(x)).tensor_split([len(x) * 3 // 5, len(x) * 4 // 5])
    sd, mean = torch.std_mean(x[parts[0]], 0)
    x = (x / 16 if name == "digits" else (x - mean) / sd).float()
    loss_fn: nn.Module = nn.CrossEntropyLoss()
    if is_numeric := y.is_floating_point():
        y, loss_fn = ((y - y[parts[0]].mean()) / y[parts[0]].std()).float()[:, None], nn.MSELoss()
    outputs = 1 if is_numeric else int(y.max()) + 1
    model = nn.Sequential(nn.Linear(x.shape[1], 32), nn.Tanh(), nn.Linear(32, outputs))
    return [(x[part], y[part]) for part in parts], model, loss_fn


def steps_of(name: str, model: nn.Module, loss_fn: nn.Module, data: Pair) -> Iterator[None]:
    """It pauses whenever the held-out loss is to be looked at."""
    x, y = data

    def closure(rows: Any = slice(None)) -> Tensor:
        model.zero_grad()
        (loss := loss_fn(model(x[rows]), y[rows])).backward()
        return loss

    own = peer.loss.MSELoss() if y.is_floating_point() else peer.loss.CrossEntropyLoss()
    marquardt = peer.training.LevenbergMarquardtModule(model, own) if "marq" in name else None
    adam = torch.optim.Adam(model.parameters(), 1e-2 if "0.01" in name else 1e-3)
    lbfgs = torch.optim.LBFGS(
        model.parameters(), max_iter=1, line_search_fn="strong_wolfe", max_eval=25
    )
    while True:
        if marquardt:
            marquardt.training_step(x, y)
        elif name == "L-BFGS":
            lbfgs.step(closure)
        else:
            for rows in torch.randperm(len(x)).split(32):
                closure(rows)
                adam.step()
        yield


def linear(splits: list[Pair], loss_fn: nn.Module) -> float:
    """With the ridge that does best on the validation set."""
    (x, y), *others = splits
    losses = []
    for strength in np.logspace(-4, 3, 15):
        if y.is_floating_point():
            predict = Ridge(strength).fit(x, y.ravel()).predict
        else:
            predict = LogisticRegression(C=1 / strength, max_iter=1000).fit(x, y).predict_log_proba
        losses.append(
            [loss_fn(torch.tensor(predict(a)).view(len(a), -1), b).item() for a, b in others]
        )
    return min(losses)[1]


def test_losses(name: str, seed: int) -> dict[str, float]:
    """Each rival has our time, and keeps the weights that do best on the validation set."""
    splits, start, loss_fn = table(name, seed)
    train, validation, test = splits

    def loss(model: nn.Module, data: Pair) -> float:
        return loss_fn(model(data[0]), data[1]).item()

    began = time.process_time()
    GaussNewton(model := copy.deepcopy(start), loss_fn).fit(*train, validation)
    found = {"CPU s": (seconds := time.process_time() - began), "GaussNewton": loss(model, test)}
    for rival in ("Adam, 0.001", "Adam, 0.01", "L-BFGS", "torch-levenberg-marquardt"):
        model, end = copy.deepcopy(start), time.process_time() + seconds
        best = loss(model, validation), loss(model, test)
        for _ in steps_of(rival, model, loss_fn, train):
            if (held_out := loss(model, validation)) < best[0]:
                best = held_out, loss(model, test)
            if time.process_time() > end:
                break
        found[rival] = best[1]
    return found | {"Linear, with a ridge": linear(splits, loss_fn)}


def tables(half: str) -> None:
    for index, name in enumerate(TABLES[half]):
        runs = [test_losses(name, seed) for seed in SEEDS]
        if not index:
            header("Mean test loss", *runs[0])
        row(name, *(statistics.fmean(run[key] for run in runs) for key in runs[0]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("section", choices=["curves", "tables"])
    parser.add_argument("half", choices=list(TABLES))
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    {"curves": curves, "tables": tables}[arguments.section](arguments.half)
