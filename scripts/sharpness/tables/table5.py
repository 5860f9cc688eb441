"""Table V: S_eff and both upper bounds, by width."""

from effsharp.pipeline.reporting.results import Results
from effsharp.pipeline.reporting.tables import Table, plus_minus
from scripts.sharpness.bounds import scaling


def build(results: Results) -> Table:
    data = scaling(results)
    note = (
        f"Mean ± s.d. over seeds after {data['step'].max()} GD steps, with the damped empirical "
        "Fisher. Theorem IV.2 is 1 + ε/μ_min and assumes G = F; Corollary IV.4 is "
        "1 + (ε + δ)/μ_min. S_eff is the largest eigenvalue, not the largest magnitude."
    )

    def holds(column: str) -> list[str]:
        return [
            f"{count} of {runs}" for count, runs in zip(data[column], data["runs"], strict=True)
        ]

    shown = {
        "Width": data["width"],
        "Parameters": data["params"],
        "S_eff": plus_minus(data, "s_eff", ".1f"),
        "Theorem IV.2": plus_minus(data, "ideal_bound", ".1f"),
        "Corollary IV.4": plus_minus(data, "general_bound", ".1f"),
        "IV.2 holds": holds("ideal_holds"),
        "IV.4 holds": holds("general_holds"),
    }
    return Table("Table V: the bounds across model sizes", note, data, shown)
