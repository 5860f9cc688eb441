"""Equally tuned optimizers: the chosen setting and the final losses."""

import pandas as pd

from effsharp.reporting.results import Results
from effsharp.reporting.tables import Table, text, with_range
from scripts.common.style import method_name
from scripts.extensions.race import race

SYMBOLS = {"lr": "η", "damping": "γ"}


def build(results: Results) -> Table:
    curves = race(results)
    final = curves[curves["step"] == curves["step"].max()].copy()
    # Within the time of the quickest method's whole run, on each seed.
    budget = final.groupby(["task", "seed"])["cpu_seconds"].min().rename("budget")
    timed = curves.join(budget, on=["task", "seed"]).query("cpu_seconds <= budget")
    keys = ["task", "method", "seed"]
    final = final.join(timed.groupby(keys)["train"].last().rename("train_at_equal_time"), on=keys)
    final["wins"] = final["test"] == final.groupby(["task", "seed"])["test"].transform("min")
    final["diverged"] = final["status"] == "diverged"
    data = final.groupby(
        ["task", "method", "setting", "value", "at_grid_end"], sort=False, as_index=False
    ).agg(
        seeds=("seed", "size"),
        train=("train", "median"),
        test=("test", "median"),
        lowest_test=("test", "min"),
        highest_test=("test", "max"),
        wins=("wins", "sum"),
        diverged=("diverged", "sum"),
        cpu_seconds=("cpu_seconds", "median"),
        train_at_equal_time=("train_at_equal_time", "median"),
    )
    rows = data.to_dict("records")

    def short(values: pd.Series) -> list[str]:
        return [text(value, 2) for value in values]

    shown = {
        "Task": data["task"],
        "Method": map(method_name, data["method"]),
        "Tuned": [
            f"{SYMBOLS[r['setting']]} = {text(r['value'], 2)}{' (end)' * r['at_grid_end']}"
            for r in rows
        ],
        "Training loss": short(data["train"]),
        "Test loss": with_range(data, "test"),
        "Seeds won": data["wins"],
        "Diverged": data["diverged"],
        "CPU s": short(data["cpu_seconds"]),
        "Training loss, equal time": short(data["train_at_equal_time"]),
    }
    note = (
        f"Medians (and range) over {data['seeds'].max()} seeds after {final['step'].max()} "
        f"full-batch steps. Each method had {curves['grid'].max()} values of one setting, chosen "
        "by validation loss on another seed; (end) marks a choice at the end of its grid. Equal "
        "time is that of the quickest method's whole run."
    )
    return Table("Optimizers with the same tuning budget", note, data, shown)
