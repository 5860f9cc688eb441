"""Table VIII: the screening of K-FAC's settings, and the winner at a longer period or unclipped."""

import pandas as pd

from effsharp.pipeline.reporting.results import Results
from effsharp.pipeline.reporting.tables import Table, summarise
from scripts.cifar.epochs import by_epoch, evaluation_set, origin

EXPERIMENTS = ("cifar_screen", "cifar_period")


def build(results: Results) -> Table:
    source, here = origin(results, *EXPERIMENTS), results.at_hand()
    built = [name for name in EXPERIMENTS if here.manifest[name]]
    last = pd.concat(by_epoch(here, name).groupby("run").tail(1) for name in built)
    last["clipped"] = last["clip"].notna()
    data = summarise(last, ["clipped", "period", "damping", "lr", "epoch"], ["accuracy"])
    data["cell"] = [
        "diverged" if diverged else f"{100 * accuracy:.1f}"
        for accuracy, diverged in zip(data["accuracy_mean"], data["diverged"], strict=True)
    ]
    grid = data.pivot(index=["clipped", "period", "damping"], columns="lr", values="cell")
    grid = grid.sort_index(ascending=[False, True, True])
    shown = {
        **({} if data["clipped"].all() else {"Clipped": grid.index.get_level_values("clipped")}),
        "Update period": grid.index.get_level_values("period"),
        "γ": grid.index.get_level_values("damping"),
        **{f"η = {lr:g}": grid[lr] for lr in grid.columns},
    }
    split = evaluation_set(here.runs("cifar_screen"))
    note, data["selected"] = source, False
    if "cifar_period" in built:
        winner = here.runs("cifar_period").iloc[0]
        data["selected"] = (data["lr"] == winner["lr"]) & (data["damping"] == winner["damping"])
        variants = "at the longer period" + " and without clipping" * (not data["clipped"].all())
        note += (
            f" The workflow selected γ = {winner['damping']:g}, η = {winner['lr']:g} on "
            f"{split} accuracy, and repeated that setting {variants}. The paper selects "
            "on test accuracy, which flatters the winner's later test results."
        )
    title = f"Table VIII: K-FAC's {split} accuracy (%) after {data['epoch'].max()} epochs"
    return Table(title, note, data.drop(columns="cell").assign(origin=source), shown)
