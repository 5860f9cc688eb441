"""§5.11: final losses under each approximation of the Fisher."""

import pandas as pd

from effsharp.pipeline.reporting.results import Results
from effsharp.pipeline.reporting.statistics import quartiles
from effsharp.pipeline.reporting.tables import Table, plus_minus, summarise
from scripts.common.style import method_name


def build(results: Results) -> Table:
    baselines = [results.final("regression", method=method) for method in ("gd", "spgd")]
    final = pd.concat([*baselines, results.final("approximations")])
    final = final.reindex(columns=["method", "period", "loss", "status"])
    by = ["method", "period"]
    data = summarise(final, by, ["loss"])
    groups = final.groupby(by, sort=False, dropna=False)
    data["loss_median"] = [quartiles(group["loss"])[1] for _, group in groups]
    note = (
        "Both the mean ± s.d. and the median are given, because the paper sets the diagonal's mean "
        "against SP-GD's median. Its diagonal method clips the direction to norm 1."
    )
    shown = {
        "Method": map(method_name, data["method"]),
        "Update period": data["period"],
        "Seeds": data["runs"],
        "Mean final loss": plus_minus(data, "loss"),
        "Median": data["loss_median"],
        "Diverged": data["diverged"],
    }
    return Table("§5.11: approximations of the Fisher", note, data, shown)
