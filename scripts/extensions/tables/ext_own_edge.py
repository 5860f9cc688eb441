"""Where each method ends up against its own threshold, beside GD at η/γ."""

import pandas as pd

from effsharp.pipeline.reporting.results import Results
from effsharp.pipeline.reporting.tables import Table, text, with_range
from scripts.common.style import method_name, problem_name
from scripts.extensions.own_edge import EDGE, settings


def build(results: Results) -> Table:
    data = settings(results)
    controls = zip(data["control_load"], data["control_diverged"], strict=True)
    shown = {
        "Problem": map(problem_name, data["problem"]),
        "Method": map(method_name, data["method"]),
        "η": data["lr"],
        "γ": data["damping"],
        "S_eff / threshold": with_range(data, "load"),
        **{name.capitalize(): data[name] for name in ("below", "edge", "above", "diverged")},
        "Loss": [text(loss, 2) for loss in data["loss"]],
        "Flattening": [text(factor, 2) for factor in data["flattening"]],
        "GD at η/γ": [
            "–" if pd.isna(count) else f"{text(load, 2)}; {count:.0f} diverged"
            for load, count in controls
        ],
    }
    note = (
        "Each run's median over its last quarter; shown are the median and range over seeds, and "
        f"the seeds below, at ({EDGE[0]} to {EDGE[1]}) and above the edge. The threshold is 2/η, "
        "but for the momentum of Adam and Shampoo. Flattening is λ_max(H)/(γ·S_eff): 1 if P acts "
        "as γI. The last column has S_eff / threshold for GD at the step size η/γ."
    )
    return Table("Each method against its own edge of stability", note, data, shown)
