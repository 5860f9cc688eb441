"""Figure 9: GD and SP-GD on MNIST."""

from effsharp.pipeline.reporting.figures import BAND, Plot, legend_below, panels
from effsharp.pipeline.reporting.results import Results
from scripts.common.curves import curves_with, draw_panels, draw_threshold
from scripts.common.style import method_style

COLUMNS = ["loss", "accuracy", "sharpness", "s_eff"]


def build(results: Results) -> Plot:
    data = curves_with(results, "mnist", *COLUMNS[1:])
    first = data.iloc[0]
    title = f"MNIST: {first['params']:,} parameters, {first['data.samples']:,} images"
    figure, axes = panels(title, 2, 2)
    lines = [
        (runs, method_style(method, f"η = {lr:g}", variant))
        for method, group in data.groupby("method")
        for variant, (lr, runs) in enumerate(group.groupby("lr"))
    ]
    draw_threshold(draw_panels(axes, COLUMNS, lines)["s_eff"], data[data["s_eff"].notna()])
    legend_below(figure, 5, BAND)
    return Plot(figure, data[["method", "lr", "seed", "status", "step", *COLUMNS]])
