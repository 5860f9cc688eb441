"""S_eff and its bounds on the MNIST network, along training and by sample size."""

from effsharp.pipeline.reporting.figures import (
    BAND,
    BLACK,
    ORANGE,
    S_EFF,
    SKY,
    Plot,
    draw_seeds,
    legend_below,
    panels,
)
from effsharp.pipeline.reporting.results import Results
from scripts.common.style import BOUNDS
from scripts.extensions.mnist_bounds import measurements


def build(results: Results) -> Plot:
    data = measurements(results)
    empirical, true = (
        data[data["fisher"] == name] for name in ("empirical_fisher", "gauss_newton")
    )
    size, last = data["samples"].max(), data["step"].max()
    by_size = empirical[empirical["step"] == last].assign(step=lambda frame: frame["samples"])
    figure, (training, sizes, terms) = panels(
        f"MNIST, {data['params'].iloc[0]:,} parameters, along GD", 3
    )
    for axes, records in ((training, empirical[empirical["samples"] == size]), (sizes, by_size)):
        for name in ("general_bound", "ideal_bound", "s_eff"):
            draw_seeds(axes, records, name, **BOUNDS[name])
    draw_seeds(
        training,
        true,
        "s_eff",
        S_EFF + " with G (one seed)",
        color=BLACK,
        marker="o",
        linestyle="--",
    )
    draw_seeds(terms, by_size, "epsilon", "ε", color=SKY, marker="s")
    draw_seeds(terms, by_size, "delta", "δ", color=ORANGE, marker="o")
    training.set(
        title=f"(a) On all {size:,} images",
        xlabel="step",
        ylabel="eigenvalue or bound",
        yscale="log",
    )
    sizes.set(
        title=f"(b) By sample size, at step {last}", ylabel="eigenvalue or bound", yscale="log"
    )
    terms.set(title="(c) The terms, by sample size", ylabel="spectral norm", ylim=(0, None))
    for axes in (sizes, terms):
        axes.set(xlabel="images", xscale="log")
        axes.set_xticks(by_size["step"].unique(), map(str, by_size["step"].unique()))
        axes.set_xticks([], minor=True)
    legend_below(figure, 6, BAND)
    return Plot(figure, data)
