"""§5.4: every checkpoint of the run behind Figure 4."""

from effsharp.pipeline.reporting.results import Results
from effsharp.pipeline.reporting.tables import Table, text
from scripts.sharpness.bounds import trace

HEADINGS = {
    "step": "Step",
    "epsilon": "ε",
    "delta": "δ",
    "mu_min": "μ_min",
    "s_eff": "S_eff",
    "ideal_bound": "Theorem IV.2",
    "general_bound": "Corollary IV.4",
    "ideal_holds": "IV.2 holds",
    "general_holds": "IV.4 holds",
    "condition_number": "κ",
    "s_eff_true_fisher": "S_eff with G",
}


def build(results: Results) -> Table:
    data = trace(results)[["seed", *HEADINGS]]
    note = (
        "A GD run, measured with the damped empirical Fisher F; the last column uses G. "
        "F vanishes with the residuals, so δ tends to ‖G‖ and S_eff to λ_max(H)/γ."
    )
    shown = {heading: [text(cell, 6) for cell in data[name]] for name, heading in HEADINGS.items()}
    if data["seed"].nunique() > 1:
        shown = {"Seed": list(map(str, data["seed"])), **shown}
    return Table("§5.4: the bounds along training", note, data, shown)
