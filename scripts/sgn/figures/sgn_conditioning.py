"""SGN against tuned SGD, AdaGrad and Adam as the inputs become ill-conditioned."""

from effsharp.reporting.figures import GREY, Plot, legend_below, panels
from effsharp.reporting.results import Results
from scripts.common.style import method_name, method_style
from scripts.sgn.comparison import risk_curves, tuned_step

ROWS = {"step": "step k", "seconds": "CPU seconds"}


def build(results: Results) -> Plot:
    data = risk_curves(results)
    conditions = data.groupby("condition")
    title = "SGN and first-order methods on ill-conditioned inputs"
    figure, axes = panels(title, len(conditions), len(ROWS), sharey=True)
    # So that a diverged run does not flatten the rest.
    top = 5 * data.loc[data["step"] == 1, "median"].max()
    for column, (condition, curves) in enumerate(conditions):
        failed = curves[curves["diverged"] > 0].drop_duplicates("method").itertuples()
        notes = [f"{method_name(m.method)}: {m.diverged} of {m.runs} diverged" for m in failed]
        for panel, (x, xlabel) in zip(axes[column :: len(conditions)], ROWS.items(), strict=True):
            panel.set(title=f"Condition number {condition:g}", xscale="log", yscale="log")
            panel.set(xlabel=xlabel, ylabel="" if column else "training risk")
            panel.set_ylim(data["lower"].min() / 2, top)
            panel.text(0.03, 0.04, "\n".join(notes), transform=panel.transAxes)
            for method, own in curves.groupby("method"):
                style = method_style(method)
                lower, median, upper = (
                    own[k].clip(upper=10 * top) for k in ("lower", "median", "upper")
                )
                panel.plot(own[x], median, **style)
                panel.fill_between(own[x], lower, upper, color=style["color"], alpha=0.18, lw=0)
        axes[column].axvline(tuned_step(data), color=GREY, ls=":", label="the step tuned for")
    legend_below(figure, 5, "median and quartiles over seeds")
    return Plot(figure, data)
