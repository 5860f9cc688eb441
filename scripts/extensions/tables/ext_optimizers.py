"""Equally tuned optimizers: the chosen settings and the final losses."""

import pandas as pd

from effsharp.pipeline.reporting.results import Results
from effsharp.pipeline.reporting.tables import Table, text, with_range
from scripts.common.style import method_name
from scripts.extensions.race import SOLVED, finals, race


def build(results: Results) -> Table:
    final = finals(race(results))
    medians = ["train", "test", "solved_step", "solved_cpu_seconds", "cpu_seconds"]
    data = final.groupby(["task", "method", "tuned", "grid"], sort=False, as_index=False).agg(
        seeds=("seed", "size"),
        **{name: (name, "median") for name in [*medians, "train_at_equal_time"]},
        lowest_test=("test", "min"),
        highest_test=("test", "max"),
        beats_gd=("beats_gd", "sum"),
        diverged=("diverged", "sum"),
    )

    def short(values: pd.Series) -> list[str]:
        return [text(value, 2) for value in values]

    shown = {
        "Task": data["task"],
        "Method": map(method_name, data["method"]),
        "Trials": data["grid"],
        "Tuned": data["tuned"],
        "Training loss": short(data["train"]),
        "Test loss": with_range(data, "test"),
        "Steps to solve": short(data["solved_step"]),
        "Seeds ahead of GD": data["beats_gd"],
        "Diverged": data["diverged"],
        "CPU s": short(data["cpu_seconds"]),
        "Training loss, equal time": short(data["train_at_equal_time"]),
    }
    note = (
        f"Medians (and range) over {data['seeds'].max()} seeds after {final['step'].max()} "
        "full-batch steps. Settings are chosen by validation loss on another seed; (end) marks a "
        f"choice at the end of its grid. A run has solved its task at a test loss of {SOLVED:g}. "
        "It is ahead of GD if it does so sooner or, where GD never does, has the lower test loss. "
        "Equal time is that of the quickest method's whole run."
    )
    return Table("Optimizers with the same tuning budget", note, data, shown)
