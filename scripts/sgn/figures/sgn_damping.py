"""SGN's training and test risk against the damping, and its generalization gap against n."""

from effsharp.pipeline.reporting.figures import BLUE, GREEN, RED, Plot, panels
from effsharp.pipeline.reporting.results import Results
from scripts.sgn.curves import BAND, Curves, with_slope


def build(results: Results) -> Plot:
    sweep, sizes = (results.at_end(name, "risk") for name in ("sgn_damping", "sgn_gap"))
    sizes = sizes.assign(gap=sizes["test_averaged"] - sizes["train_averaged"])
    figure, (left, right) = panels(f"SGN: generalization of the averaged iterate ({BAND})", 2)
    for axes in (left, right):
        axes.set_xscale("log")
    left.set(title="(a) Against the damping", xlabel="damping τ = λ/α", ylabel="risk")
    right.set(title=f"(b) Against the data, at τ = {sizes['damping'].iloc[0]:g}")
    right.set(xlabel="training examples n", ylabel="test risk − training risk", yscale="log")
    curves = Curves()
    for split, label, color in (("test", "test", RED), ("train", "training", BLUE)):
        curves.draw(left, sweep, "damping", f"{split}_averaged", label, color=color, marker="o")
    label = with_slope(f"{sizes['seed'].nunique()} seeds", sizes, "data.samples", "gap")
    curves.draw(right, sizes, "data.samples", "gap", label, color=GREEN, marker="o")
    left.legend()
    right.legend()
    return Plot(figure, curves.data())
