"""S_eff by batch size, and the check of its bound on every draw."""

from effsharp.pipeline.reporting.results import Results
from effsharp.pipeline.reporting.tables import Table, text

HEADINGS = {
    "size": "Batch size",
    "draws": "Draws",
    "median_s_eff": "Median S_eff",
    "lowest_s_eff": "Lowest",
    "highest_s_eff": "Highest",
    "xi_hessian": "Median ‖H_B − H‖",
    "holds": "Bound holds",
    "median_looseness": "Median bound / S_eff",
    "naive_is_finite": "Draws with μ_min > ‖F_B − F‖",
}


def build(results: Results) -> Table:
    draws = results.records("ext_minibatch", "minibatch")
    draws = draws.assign(
        holds=draws["s_eff"] <= draws["bound"],
        looseness=draws["bound"] / draws["s_eff"],
        naive_is_finite=draws["mu_min"] > draws["xi_fisher"],
    )
    data = draws.groupby("size", as_index=False).agg(
        draws=("draw", "size"),
        median_s_eff=("s_eff", "median"),
        lowest_s_eff=("s_eff", "min"),
        highest_s_eff=("s_eff", "max"),
        xi_hessian=("xi_hessian", "median"),
        holds=("holds", "sum"),
        median_looseness=("looseness", "median"),
        naive_is_finite=("naive_is_finite", "sum"),
    )
    note = (
        f"Draws of {draws['seed'].nunique()} seeds, pooled. The last column counts those "
        "where a bound with the denominator μ_min − ‖F_B − F‖ alone would be finite."
    )
    shown = {heading: [text(cell, 3) for cell in data[name]] for name, heading in HEADINGS.items()}
    return Table("Effective sharpness on mini-batches", note, data, shown)
