"""The figure of a monitor's rows."""

import numpy as np
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from pandas import DataFrame

_PANELS = {
    "loss": "probe loss",
    "sharpness": r"$\lambda_{\max}(H)$",
    "s_eff": r"$\lambda_{\max}(P^{-1}H)$",
}
_BLUE, _VERMILION = "#0072B2", "#D55E00"


def plot_rows(frame: DataFrame) -> Figure:
    columns = [name for name in _PANELS if frame[name].notna().any()]
    if "s_eff" not in columns:
        raise ValueError("the monitor has measured nothing yet")
    size = (6.4, 0.5 + 2 * len(columns))
    figure, axes = pyplot.subplots(len(columns), sharex=True, figsize=size, layout="constrained")
    for panel, name in zip(axes, columns, strict=True):
        panel.plot(frame["step"], frame[name], ".-", color=_BLUE, label="measured")
        panel.set_ylabel(_PANELS[name])
        panel.grid(alpha=0.3)
        values = frame[[name, "threshold"] if name == "s_eff" else [name]].to_numpy(float)
        values = values[np.isfinite(values)]
        if 0 < 20 * values.min() < values.max():
            panel.set_yscale("log")
    last = axes[-1]
    last.plot(
        frame["step"], frame["threshold"], "--", color=_VERMILION, label="stability threshold"
    )
    if len(doubtful := frame[~frame["converged"]].dropna(subset="s_eff")):
        last.plot(doubtful["step"], doubtful["s_eff"], "kx", label="not converged")
    last.set_xlabel("step")
    last.xaxis.set_major_locator(MaxNLocator(integer=True))
    last.legend()
    return figure
