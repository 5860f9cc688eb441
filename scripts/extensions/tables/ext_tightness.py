"""Table V at larger widths, with the split bound."""

from effsharp.pipeline.reporting.results import Results
from effsharp.pipeline.reporting.tables import Table, plus_minus, summarise
from scripts.extensions.tightness import UPPER, with_split

HEADINGS = {
    "general_bound": "Corollary IV.4",
    "sharpness_bound": "λ_max(H)/μ_min",
    "split_bound": "Split bound",
    "ideal_bound": "Theorem IV.2",
    "rayleigh_lower": "Rayleigh, lower",
}


def build(results: Results) -> Table:
    runs = with_split(results, "ext_tightness_widths")
    ratios = {f"{name}_ratio": runs[name] / runs["s_eff"] for name in HEADINGS}
    holds = {f"{name}_holds": runs[name] >= runs["s_eff"] for name in UPPER}
    runs = runs.assign(**ratios, **holds)
    by = ["width", "params"]
    counts = runs.groupby(by, as_index=False)[list(holds)].sum()
    data = summarise(runs, by, ["s_eff", *ratios, "alignment"]).merge(counts, on=by)
    shown = {
        "Parameters": data["params"],
        "S_eff": plus_minus(data, "s_eff", ".0f"),
        **{heading: plus_minus(data, f"{name}_ratio", ".2f") for name, heading in HEADINGS.items()},
        "Alignment": plus_minus(data, "alignment", ".2f"),
    }
    note = (
        f"Each bound over S_eff: mean ± s.d. of {data['runs'].max()} seeds after "
        f"{runs['step'].max()} GD steps. The split bound is λ_max(P⁻¹G) + λ_max(P⁻¹Q). "
        "Alignment is λ_max(P⁻¹Q) over ε/μ_min, the worst case that the paper's bounds assume."
    )
    return Table("The bounds' tightness across widths", note, data, shown)
