"""SGN's convergence by batch size, against steps and against examples."""

from effsharp.pipeline.reporting.figures import Plot, legend_below, panels, shades
from effsharp.pipeline.reporting.results import Results
from scripts.sgn.curves import BAND, Curves


def build(results: Results) -> Plot:
    records = results.records("sgn_batch", "regret")
    sizes = records.assign(examples=records["step"] * records["batch_size"]).groupby("batch_size")
    figure, axes = panels("SGN: the effect of the batch size", 2, sharey=True)
    axes[0].set(title="(a) By steps", xlabel="step k", ylabel="gap of the averaged iterate")
    axes[1].set(title="(b) By examples seen", xlabel="examples kB")
    curves = Curves()
    for panel, x in zip(axes, ("step", "examples"), strict=True):
        panel.set(xscale="log", yscale="log")
        for (size, runs), color in zip(sizes, shades(len(sizes)), strict=True):
            curves.draw(panel, runs, x, "averaged_gap", f"B = {size}", color=color)
    legend_below(figure, len(sizes), BAND)
    return Plot(figure, curves.data())
