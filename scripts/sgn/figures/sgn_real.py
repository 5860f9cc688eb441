"""SGN, first-order methods and ridge regression on the diabetes data."""

import pandas as pd

from effsharp.pipeline.reporting.figures import BLUE, GREY, PURPLE, RED, Plot, panels
from effsharp.pipeline.reporting.results import Results
from scripts.common.style import method_style
from scripts.sgn.curves import Curves

BASELINES = {
    "ridge": {"label": "ridge regression", "color": PURPLE},
    "mean": {"label": "training mean", "color": GREY},
}


def errors(records: pd.DataFrame, suffix: str = "") -> pd.DataFrame:
    """With each split's root mean squared error, in the units of the data."""
    scale, splits = records["data.target_scale"], ("train", "validation", "test")
    return records.assign(**{f"{s}_rmse": scale * (2 * records[s + suffix]) ** 0.5 for s in splits})


def build(results: Results) -> Plot:
    trained = errors(results.at_end("sgn_real", "risk"), "_averaged")
    ridge = errors(results.records("sgn_real_ridge", "ridge")).assign(method="ridge")
    mean = errors(results.records("sgn_real_ridge", "risk")).assign(method="mean")
    candidates = pd.concat([trained, ridge, mean], ignore_index=True)
    best = candidates.groupby(["method", "seed"], sort=False)["validation_rmse"].idxmin()
    chosen = candidates.loc[best].groupby("method", sort=False)["test_rmse"]
    scores = chosen.agg(mean="mean", error="sem", runs="size")

    figure, (left, right) = panels("The diabetes data (mean ± standard error over splits)", 2)
    left.set(title="(a) Each method, tuned on the validation set", xlabel="test RMSE")
    styles = [BASELINES.get(method) or method_style(method) for method in scores.index]
    for style, (_, score) in zip(styles, scores.iterrows(), strict=True):
        color = style["color"]
        left.errorbar([score["mean"]], [style["label"]], xerr=score["error"], fmt="o", color=color)
    left.invert_yaxis()
    right.set(title="(b) SGN against the damping", xlabel="damping τ = λ/α", ylabel="RMSE")
    right.set_xscale("log")
    curves, sgn = Curves(), trained[trained["method"] == "sgn"]
    for split, label, color in (("test", "test", RED), ("train", "training", BLUE)):
        curves.draw(right, sgn, "damping", f"{split}_rmse", label, color=color, marker="o")
    right.legend()
    shown = scores.rename_axis("series").reset_index().assign(panel=left.get_title("left"))
    return Plot(figure, pd.concat([curves.data(), shown.assign(quantity="test_rmse")]))
