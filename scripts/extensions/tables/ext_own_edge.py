"""Where each method ends up against its own threshold, seed by seed."""

import pandas as pd

from effsharp.reporting.results import Results
from effsharp.reporting.tables import Table, text, with_range
from scripts.common.style import method_name, problem_name
from scripts.extensions.own_edge import EDGE, SETTING, outcomes

REGIMES = ["below", "edge", "above", "diverged"]


def build(results: Results) -> Table:
    runs = outcomes(results)
    runs = runs.join(pd.DataFrame({name: runs["regime"] == name for name in REGIMES}))
    data = runs.groupby(SETTING, sort=False, dropna=False, as_index=False).agg(
        seeds=("seed", "size"),
        load=("load", "median"),
        lowest_load=("load", "min"),
        highest_load=("load", "max"),
        loss=("loss", "median"),
        **{name: (name, "sum") for name in REGIMES},
    )
    shown = {
        "Problem": map(problem_name, data["problem"]),
        "Method": map(method_name, data["method"]),
        "η": data["lr"],
        "γ": data["damping"],
        "S_eff / threshold": with_range(data, "load"),
        **{name.capitalize(): data[name] for name in REGIMES},
        "Last loss": [text(loss, 2) for loss in data["loss"]],
    }
    note = (
        "Each run's median over its last quarter; shown are the median and range over seeds, and "
        f"the seeds below, at ({EDGE[0]} to {EDGE[1]}) and above the edge. The threshold is 2/η, "
        "and for Adam (2 + 2β)/((1 − β)η)."
    )
    return Table("Each method against its own edge of stability", note, data, shown)
