"""SGN against tuned SGD, AdaGrad and Adam as the inputs become ill-conditioned."""

from effsharp.reporting.figures import GREY, Plot, legend_below, panels
from effsharp.reporting.results import Results
from scripts.common.sgn_comparison import risk_curves
from scripts.common.sgn_curves import BAND, Curves
from scripts.common.style import method_style

ROWS = {"step": "step k", "seconds": "CPU seconds"}


def build(results: Results) -> Plot:
    records = risk_curves(results)
    conditions = records.groupby("data.condition")
    tuned_at = records.loc[records["method"] == "sgn", "steps"].max()
    title = "SGN and first-order methods on ill-conditioned inputs"
    figure, axes = panels(title, len(conditions), len(ROWS), sharey=True)
    curves = Curves()
    for column, (condition, runs) in enumerate(conditions):
        for panel, (x, xlabel) in zip(axes[column :: len(conditions)], ROWS.items(), strict=True):
            panel.set(title=f"Condition number {condition:g}", xscale="log", yscale="log")
            panel.set(xlabel=xlabel, ylabel="" if column else "training risk")
            for method, own in runs.groupby("method", sort=False):
                curves.draw(panel, own, x, "train_best", **method_style(method))
        axes[column].axvline(tuned_at, color=GREY, linestyle=":", label="the step tuned for")
    legend_below(figure, 5, BAND)
    return Plot(figure, curves.data())
