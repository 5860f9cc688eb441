"""Table VII: the alignment-aware bounds, with the residual as H − F and as H − G."""

from effsharp.pipeline.reporting.results import Results
from effsharp.pipeline.reporting.tables import Table, plus_minus, text
from scripts.sharpness.bounds import alignment

ROWS = {
    "s_eff": "S_eff",
    "h_minus_f_upper": "1 + ‖H − F‖/μ_min (the paper's IV.2)",
    "ideal_bound": "Theorem IV.2: 1 + ‖H − G‖/μ_min",
    "general_bound": "Corollary IV.4",
    "alignment_upper": "Eq. 12, with H − G",
    "h_minus_f_rayleigh": "Rayleigh on |H − F| (the paper's IV.3)",
    "rayleigh_lower": "Rayleigh on H (a valid lower bound)",
    "converse_lower": "Proposition IV.6",
    "condition_number": "κ(F + γI)",
    "effective_rank": "Effective rank of F",
}
RATIOS = {"h_minus_f_looseness": "Looseness with H − F", "ideal_looseness": "Looseness with H − G"}


def build(results: Results) -> Table:
    data = alignment(results)
    cells = [plus_minus(data, name, ".1f") for name in ROWS]
    cells += [[text(ratio, 3) for ratio in data[name]] for name in RATIOS]
    headings = [f"{params} parameters" for params in data["params"]]
    shown = {"Quantity": [*ROWS.values(), *RATIOS.values()]}
    shown |= {heading: [row[index] for row in cells] for index, heading in enumerate(headings)}
    note = (
        f"Mean ± s.d. over seeds after {data['step'].max()} GD steps. The paper defines the "
        "residual as H − G and prints values for H − F. Looseness is the mean bound over the mean "
        "S_eff; below 1, the bound fails. Theorem IV.2 and eq. 12 assume G = F. Proposition IV.6 "
        "also needs H − G positive definite, which a deep linear network never has."
    )
    return Table("Table VII: alignment-aware bounds", note, data, shown)
