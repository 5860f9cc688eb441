"""Table VIII: the screening of K-FAC's settings, and the winner at a longer update period."""

import pandas as pd

from effsharp.reporting.results import Results
from effsharp.reporting.tables import Table, summarise
from scripts.common.cifar import by_epoch, evaluation_set, origin

EXPERIMENTS = ("cifar_screen", "cifar_period")


def build(results: Results) -> Table:
    last = pd.concat(by_epoch(results, name).groupby("run").tail(1) for name in EXPERIMENTS)
    source = origin(results, *EXPERIMENTS)
    data = summarise(last, ["period", "damping", "lr", "epoch"], ["accuracy"])
    winner = results.runs("cifar_period").iloc[0]
    data["selected"] = (data["lr"] == winner["lr"]) & (data["damping"] == winner["damping"])
    data["cell"] = [
        "diverged" if diverged else f"{100 * accuracy:.1f}"
        for accuracy, diverged in zip(data["accuracy_mean"], data["diverged"], strict=True)
    ]
    grid = data.pivot(index=["period", "damping"], columns="lr", values="cell")
    shown = {
        "Update period": grid.index.get_level_values("period"),
        "γ": grid.index.get_level_values("damping"),
        **{f"η = {lr:g}": grid[lr] for lr in grid.columns},
    }
    split = evaluation_set(results.runs("cifar_screen"))
    note = (
        f"{source} The workflow selected γ = {winner['damping']:g}, η = {winner['lr']:g} on "
        f"{split} accuracy, and repeated that setting at the longer period. The paper selects "
        "on test accuracy, which flatters the winner's later test results."
    )
    title = f"Table VIII: K-FAC's {split} accuracy (%) after {data['epoch'].max()} epochs"
    return Table(title, note, data.drop(columns="cell").assign(origin=source), shown)
