"""Figure 14: SP-GD's final loss against damping, and where the rule of thumb points."""

from effsharp.reporting.figures import BLACK, GREY, Plot, panels
from effsharp.reporting.results import Results
from scripts.common.style import method_style
from scripts.sharpness.damping import rule_of_thumb, sweep


def build(results: Results) -> Plot:
    data = sweep(results)
    rule, rank, size = rule_of_thumb(results)
    figure, (axes,) = panels("SP-GD on the linear network: final loss against damping", 1)
    style = method_style("spgd", "mean + s.d. over seeds")
    settled, diverged = data[data["diverged"] == 0], data[data["diverged"] > 0]
    # Upwards only: mean − s.d. is negative over most of the sweep.
    spread = [0 * settled["loss_sd"], settled["loss_sd"]]
    axes.errorbar(settled["damping"], settled["loss_mean"], spread, marker="o", **style)
    if len(diverged):
        top = [0.97] * len(diverged)
        axes.plot(
            diverged["damping"],
            top,
            "X",
            color=BLACK,
            label="a seed diverged",
            transform=axes.get_xaxis_transform(),
        )
    label = f"0.1·median of F's {rank} non-zero eigenvalues (of {size})"
    axes.axvline(rule, color=GREY, linestyle="--", label=label)
    axes.set(xlabel="damping γ", ylabel="final loss", xscale="log", yscale="log")
    axes.legend(loc="lower left")
    return Plot(figure, data.assign(rule_of_thumb=rule))
