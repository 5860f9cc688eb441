"""Where each schedule leaves the loss and the sharpness."""

from effsharp.pipeline.reporting.results import Results
from effsharp.pipeline.reporting.tables import Table, text, with_range
from scripts.common.style import problem_name
from scripts.extensions.own_edge import EDGE
from scripts.extensions.schedules import SETTING, label, trajectories


def build(results: Results) -> Table:
    steps = trajectories(results)
    runs = steps.assign(at_edge=steps["load"] >= EDGE[0]).groupby([*SETTING, "seed"], sort=False)
    ends = runs.agg(
        loss=("last_loss", "last"),
        sharpness=("sharpness", "last"),
        peak_load=("load", "max"),
        at_edge=("at_edge", "mean"),
    )
    data = ends.groupby(SETTING, sort=False).agg(
        seeds=("loss", "size"),
        **{name: (name, "median") for name in ends.columns},
        lowest_loss=("loss", "min"),
        highest_loss=("loss", "max"),
        highest_peak_load=("peak_load", "max"),
    )
    data = data.reset_index()
    shown = {
        "Problem": map(problem_name, data["problem"]),
        "Schedule, peak": map(label, data["schedule"], data["lr"]),
        "Last loss": with_range(data, "loss"),
        "Last λ_max(H)": [text(value, 3) for value in data["sharpness"]],
        "Peak of η·λ_max(H)/2": [text(value, 2) for value in data["peak_load"]],
        "Time at the edge": [f"{share:.0%}" for share in data["at_edge"]],
    }
    note = (
        f"Medians (and range) over {data['seeds'].max()} seeds of full-batch GD. The second "
        "constant has the mean step size of the cosine and the cycle, and the third that of the "
        f"exponential. A measured step is at the edge if η·λ_max(H)/2 ≥ {EDGE[0]}."
    )
    return Table("Schedules against constant step sizes", note, data, shown)
