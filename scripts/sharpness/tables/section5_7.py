"""§5.7: SP-GD's final loss by damping, and how far rounding moves it."""

from effsharp.pipeline.reporting.results import RERUNS, Results
from effsharp.pipeline.reporting.tables import Table, plus_minus, summarise


def build(results: Results) -> Table:
    data = summarise(results.final("damping"), ["damping"], ["loss"])
    reruns = results.final("damping", f"{RERUNS}.training").fillna({"loss": float("inf")})
    means = reruns.groupby(["damping", "rerun"])["loss"].mean().groupby("damping")
    data["lowest_rerun_mean"] = data["damping"].map(means.min())
    data["highest_rerun_mean"] = data["damping"].map(means.max())
    note = (
        "Mean ± s.d. over seeds. The next two columns span that mean over "
        f"{reruns['rerun'].nunique()} reruns from weights perturbed by a relative "
        f"{reruns[f'{RERUNS}.size'].iloc[0]:g}."
    )
    shown = {
        "γ": data["damping"],
        "Final loss": plus_minus(data, "loss"),
        "Lowest rerun": data["lowest_rerun_mean"],
        "Highest rerun": data["highest_rerun_mean"],
        "Diverged": data["diverged"],
    }
    return Table("§5.7: SP-GD by damping", note, data, shown)
