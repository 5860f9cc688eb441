"""The distribution of S_eff over mini-batches, and its bound."""

from typing import Any

import numpy as np

from effsharp.pipeline.reporting.figures import BLACK, BLUE, GREEN, S_EFF, Plot, panels
from effsharp.pipeline.reporting.results import Results


def build(results: Results) -> Plot:
    data = results.records("ext_minibatch", "minibatch")
    whole = data[data["size"] == data["size"].max()].groupby("run")["s_eff"].mean()
    data["relative_s_eff"] = data["s_eff"] / data["run"].map(whole)
    data["looseness"] = data["bound"] / data["s_eff"]
    title = f"Mini-batches after {data['step'].max()} GD steps: quartiles and range of draws"
    figure, (spread, bound) = panels(title, 2)
    sizes = np.sort(data["size"].unique())
    for axes, column, color in ((spread, "relative_s_eff", BLUE), (bound, "looseness", GREEN)):
        groups = [data.loc[data["size"] == size, column] for size in sizes]
        lines: dict[str, Any] = {"medianprops": {"color": color, "linewidth": 2}}
        axes.boxplot(groups, whis=(0, 100), tick_labels=list(map(str, sizes)), **lines)
        axes.axhline(1, color=BLACK, linestyle="--", linewidth=0.9)
        axes.set(xlabel="batch size", yscale="log")
    spread.set(title="(a) Effective sharpness", ylabel=f"{S_EFF} over that of the largest size")
    bound.set(title="(b) The bound; it holds above 1", ylabel=f"bound / {S_EFF}")
    columns = [
        "seed",
        "size",
        "draw",
        "s_eff",
        "bound",
        "xi_hessian",
        "xi_fisher",
        "relative_s_eff",
    ]
    return Plot(figure, data[columns])
