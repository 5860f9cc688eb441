"""GaussNewton beside torch-levenberg-marquardt, Adam and L-BFGS, at equal CPU time on one thread.

Prints Markdown. Needs benchmarks/requirements.txt, and MNIST in data/ or under EFFSHARP_DATA.
"""

import argparse
import json
import math
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch_levenberg_marquardt as peer
from gauss_newton_problems import PROBLEMS, Problem, tanh_network
from matplotlib import pyplot as plt
from peers_setup import header, interleaved, peak_memory, row, summary, timed
from torch import Tensor, nn

from effsharp.optim import SGN, GaussNewton

Step = Callable[[Tensor, Tensor, float], Any]
"""Of a batch, and the share of the time that has passed."""
SEEDS, TUNING_SEED, CHECKS = range(10, 15), 100, 30
PEER = "torch-levenberg-marquardt"


def gauss_newton(problem: Problem, _: None = None) -> Step:
    optimizer = GaussNewton(problem.model, problem.loss_fn)
    return lambda x, y, _: optimizer.step(x, y)


def cosine(elapsed: float) -> float:
    return (1 + math.cos(math.pi * elapsed)) / 2


def levenberg_marquardt(problem: Problem, lr: float = 1.0, decays: bool = False) -> Step:
    problem.model.is_functional = True
    is_regression = isinstance(problem.loss_fn, nn.MSELoss)
    loss_fn = peer.loss.MSELoss() if is_regression else peer.loss.CrossEntropyLoss()
    module = peer.training.LevenbergMarquardtModule(problem.model, loss_fn, learning_rate=lr)

    def step(x: Tensor, y: Tensor, elapsed: float) -> None:
        module.learning_rate = lr * cosine(elapsed) if decays else lr
        module.training_step(x, y)

    return step


def adam(problem: Problem, lr: float) -> Step:
    """With a cosine decay over the time that it has."""
    optimizer = torch.optim.Adam(problem.model.parameters(), lr, fused=True)

    def step(x: Tensor, y: Tensor, elapsed: float) -> None:
        optimizer.param_groups[0]["lr"] = lr * cosine(elapsed)
        optimizer.zero_grad()
        problem.loss_fn(problem.model(x), y).backward()
        optimizer.step()

    return step


def lbfgs(problem: Problem, setting: tuple[int, int]) -> Step:
    """On a fixed set of examples, as its line search and its history need one function."""
    history, examples = setting
    rows = torch.randperm(len(problem.x))[:examples]
    x, y, parameters = problem.x[rows], problem.y[rows], problem.model.parameters()
    optimizer = torch.optim.LBFGS(parameters, 1, 5, 30, 0, 0, history, "strong_wolfe")
    # torch drops pairs with yᵀs below 1e-10, which would stall it on a small loss.
    scale = 1e6

    def closure() -> Tensor:
        optimizer.zero_grad()
        (loss := scale * problem.loss_fn(problem.model(x), y)).backward()
        return loss

    return lambda *_: optimizer.step(closure)


def candidates(name: str) -> dict[str, tuple[Callable[..., Step], list[Any]]]:
    examples = {"mnist": (5000, 20_000), "poisson": (1000,)}.get(name, (4000, 20_000))
    histories = (100,) if name == "mnist" else (20, 100)
    rates = {"mnist": [0.01, 0.03, 0.1], "poisson": [0.003, 0.01, 0.03, 0.1]}
    second_order = {
        "GaussNewton": (gauss_newton, [None]),
        # Its default, and on MNIST the rate of its own example too.
        PEER: (levenberg_marquardt, [1.0, 0.05] if name.startswith("mnist") else [1.0]),
    }
    if name == "mnist_small_batches":
        return second_order
    methods = second_order | {
        "Adam": (adam, rates.get(name, [0.01, 0.03, 0.1, 0.3, 1.0, 3.0])),
        "L-BFGS": (lbfgs, [(history, count) for history in histories for count in examples]),
    }
    if name in ("noisy_sinc", "three_outputs"):
        # Shorter steps average noise too, with no memory.
        shorter = [
            (lr, decays) for lr in (1, 0.3, 0.1, 0.03, 0.01, 0.003) for decays in (False, True)
        ]
        methods[f"{PEER}, tuned"] = (lambda problem, s: levenberg_marquardt(problem, *s), shorter)
    return methods


def run(name: str, method: Callable[..., Step], setting: Any, seed: int) -> dict[str, Any]:
    """The error against time, which leaves out its own cost, and the last training loss."""
    torch.manual_seed(seed)
    problem = PROBLEMS[name]()
    step, batches = method(problem, setting), problem.batches()
    spent, times, errors = 0.0, [0.0], [problem.error()]
    while spent < problem.seconds:
        started = time.process_time()
        step(*next(batches), spent / problem.seconds)
        spent += time.process_time() - started
        if spent >= min(times[-1] + problem.seconds / CHECKS, problem.seconds):
            times.append(spent)
            with torch.no_grad():
                errors.append(problem.error())
    problem.model.is_functional = False
    loss = problem.loss_fn(problem.model(problem.x[:20_000]), problem.y[:20_000]).item()
    return {"times": times, "errors": errors, "loss": loss}


def race(name: str, folder: Path) -> dict[str, Any]:
    """Each method's setting and runs. A method that `folder` has is not run again."""
    results = {}
    for method, (make, settings) in candidates(name).items():
        if not (file := folder / f"{name}-{method}.json").exists():
            tried = [run(name, make, s, TUNING_SEED) for s in settings if len(settings) > 1]
            ends = [math.inf if math.isnan(e := r["errors"][-1]) else e for r in tried] or [0]
            best = settings[ends.index(min(ends))]
            runs = [run(name, make, best, seed) for seed in SEEDS]
            file.write_text(json.dumps({"setting": best, "tuning": ends, "runs": runs}))
        results[method] = json.loads(file.read_text())
    return results


def error_at(each: dict[str, Any], seconds: float) -> float:
    return [e for t, e in zip(each["times"], each["errors"], strict=True) if t <= seconds][-1]


def report(name: str, results: dict[str, Any]) -> None:
    header(name, "Setting", "Error, median (range)", "At half the time", "Training loss")
    for method, found in results.items():
        runs = found["runs"]
        halves = [error_at(each, each["times"][-1] / 2) for each in runs]
        loss = statistics.median(each["loss"] for each in runs)
        errors = summary([each["errors"][-1] for each in runs])
        row(method, found["setting"], errors, f"{statistics.median(halves):.3g}", loss)


def plot(races: dict[str, dict[str, Any]], file: Path) -> None:
    figure, axes = plt.subplots(2, 3, figsize=(11, 6), layout="constrained")
    for panel, (name, results) in zip(axes.flat, races.items(), strict=False):
        for colour, (method, found) in enumerate(results.items()):
            for seed, each in enumerate(found["runs"]):
                style = {"color": f"C{colour}", "linewidth": 0.9, "label": None if seed else method}
                panel.semilogy(each["times"], each["errors"], **style)
        panel.set(title=name.replace("_", " "), xlabel="CPU seconds", ylabel="error")
    for panel in axes.flat[len(races) :]:
        panel.axis("off")
    entries = max(axes.flat, key=lambda panel: len(panel.lines)).get_legend_handles_labels()
    figure.legend(*entries, loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(file, dpi=100)


def step_time() -> None:
    """The first steps on sinc, where p = 61 and a batch has 1,000 examples."""

    def sgn(problem: Problem) -> Step:
        optimizer = SGN(problem.model)
        return lambda x, y, _: optimizer.step(x, y)

    def steps(method: Callable[..., Step]) -> None:
        torch.manual_seed(0)
        step, batches = method(problem := PROBLEMS["sinc"]()), problem.batches()
        for _ in range(200):
            step(*next(batches), 0)

    methods = {"GaussNewton": gauss_newton, "SGN": sgn, PEER: levenberg_marquardt}
    header("Method", "CPU ms a step")
    for name, laps in interleaved({k: partial(steps, m) for k, m in methods.items()}, 5).items():
        row(name, summary([5 * lap for lap in laps]))


def scaling() -> None:
    """Run it alone, as the memory is the whole process's peak."""
    header("Weights", "Batch", "CPU s a step", "Peak MB", "Error before", "After 12 steps")
    for width, size in [(108, 256), (154, 256), (220, 256), (220, 1000)]:
        torch.manual_seed(0)
        model, x = tanh_network(4, width, width, 1), torch.randn(13, size, 4)
        y, optimizer = x.sum(2, keepdim=True).sin(), GaussNewton(model)
        before = nn.functional.mse_loss(model(x[12]), y[12]).item()
        laps = [timed(partial(optimizer.step, x[i], y[i]))[0] for i in range(12)]
        after = nn.functional.mse_loss(model(x[12]), y[12]).item()
        weights = sum(p.numel() for p in model.parameters())
        row(weights, size, statistics.median(laps[2:]), peak_memory(), before, after)


def main() -> None:
    others = {"scaling": scaling, "step_time": step_time}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"default: {' '.join([*others, *PROBLEMS])}")
    parser.add_argument("--folder", type=Path, default=Path("results/gauss_newton"))
    arguments = parser.parse_args()
    if unknown := set(names := arguments.sections or [*others, *PROBLEMS]) - {*others, *PROBLEMS}:
        parser.error(f"unknown sections {sorted(unknown)}")
    torch.set_num_threads(1)
    arguments.folder.mkdir(parents=True, exist_ok=True)
    races = {}
    for name in names:
        if name in others:
            others[name]()
        else:
            report(name, races.setdefault(name, race(name, arguments.folder)))
    if races:
        plot(races, arguments.folder / "races.png")


if __name__ == "__main__":
    main()
