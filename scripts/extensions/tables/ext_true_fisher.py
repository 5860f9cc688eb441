"""Table V again, with the true Fisher, with label noise and with a teacher outside the class."""

from effsharp.pipeline.reporting.results import Results
from effsharp.pipeline.reporting.tables import Table, plus_minus, summarise
from scripts.extensions.true_fisher import LABELS, both_fishers

BY = ["labels", "width", "params"]


def build(results: Results) -> Table:
    runs = both_fishers(results, "ext_true_scaling")
    holds = runs.groupby(BY, as_index=False)[["ideal_holds", "ideal_holds_true"]].sum()
    columns = [
        "relative_delta",
        "s_eff",
        "s_eff_true",
        "ideal_bound",
        "ideal_bound_true",
        "sharpness",
    ]
    data = summarise(runs, BY, columns).merge(holds, on=BY)
    shown = {
        "Labels": data["labels"].map(LABELS),
        "Parameters": data["params"],
        "δ/λ_max(H)": plus_minus(data, "relative_delta", ".2f"),
        "Theorem IV.2": plus_minus(data, "ideal_bound", ".0f"),
        "S_eff with F": plus_minus(data, "s_eff", ".0f"),
        "IV.2 holds with F": data["ideal_holds"],
        "S_eff with G": plus_minus(data, "s_eff_true", ".0f"),
        "IV.2 holds with G": data["ideal_holds_true"],
    }
    note = (
        f"Mean ± s.d. over {data['runs'].max()} seeds after {runs['step'].max()} GD steps; the "
        "counts are seeds. The noise has the variance that the squared error assumes, ½, so that "
        "model is well specified. The other teacher adds a quadratic term of that variance."
    )
    return Table("Theorem IV.2 under the empirical and the true Fisher", note, data, shown)
