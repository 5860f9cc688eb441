"""Figure 14: SP-GD's final loss against damping, and where the rule of thumb points."""

from effsharp.pipeline.reporting.figures import BLACK, GREY, Plot, legend_below, panels
from effsharp.pipeline.reporting.results import Results
from scripts.common.curves import cut_losses, draw_final_losses, with_ranges
from scripts.common.style import method_style
from scripts.sharpness.damping import rule_of_thumb, sweep


def build(results: Results) -> Plot:
    runs = results.at_end("damping_sweep")
    data = with_ranges(sweep(results), runs, "damping", ["loss"])
    rule, rank, size = rule_of_thumb(results)
    figure, (axes,) = panels("SP-GD on the linear network: each seed's final loss, by damping", 1)
    figure.set_figheight(4.2)
    color = method_style("spgd")["color"]
    axes.set(xlabel="damping γ", ylabel="final loss", xscale="log", yscale="log")
    axes.plot(data["damping"], data["loss_median"], color=color, label="median over seeds")
    axes.plot(data["damping"], data["loss_mean"], ":", color=BLACK, label="mean, as in the paper")
    finished = runs[runs["status"] == "finished"]
    axes.update_datalim(finished[["damping", "loss"]])
    axes.autoscale_view()
    cut_losses(axes, finished["loss"])
    draw_final_losses(axes, runs["damping"], runs, color)
    label = f"0.1·median of F's {rank} non-zero eigenvalues (of {size})"
    axes.axvline(rule, color=GREY, linestyle="--", label=label)
    legend_below(figure, 2)
    return Plot(figure, data.assign(rule_of_thumb=rule))
