"""Figure 3: GD against SP-GD. Raw and effective sharpness get a panel each."""

from effsharp.pipeline.reporting.figures import BAND, Plot, legend_below, panels
from effsharp.pipeline.reporting.results import Results
from scripts.common.curves import curves_with, draw_panels, draw_threshold
from scripts.common.style import method_style

COLUMNS = ["loss", "sharpness", "s_eff"]


def build(results: Results) -> Plot:
    data = curves_with(results, "regression", "sharpness", "s_eff")
    data = data[data["method"].isin(["gd", "spgd"])]
    # GD steps with P = I.
    data["s_eff"] = data["s_eff"].mask(data["method"] == "gd", data["sharpness"])
    figure, axes = panels("GD and SP-GD on the linear network", 3)
    lines = [(runs, method_style(method)) for method, runs in data.groupby("method")]
    draw_threshold(draw_panels(axes, COLUMNS, lines)["s_eff"], data)
    legend_below(figure, 4, BAND)
    return Plot(figure, data[["method", "seed", "status", "step", *COLUMNS]])
