"""§5.9: the range of the Hessian's spectrum, and its association with the weights."""

from effsharp.pipeline.reporting.results import Results
from effsharp.pipeline.reporting.tables import Table
from scripts.common.style import method_name
from scripts.sharpness.regression import spectrum_association


def build(results: Results) -> Table:
    keys = ["problem", "method", "seed"]
    values = results.records("spectrum", "hessian").groupby(keys)["value"]
    ends = values.agg(smallest="min", largest="max").reset_index()
    data = spectrum_association(results).merge(ends, on=keys)
    note = (
        "r is Pearson's, between the pooled singular values of the weights and as many of H's "
        "largest absolute eigenvalues. Both lists are sorted, so r cannot be negative and its "
        "sign is no evidence. The problem dln_main_redrawn starts from the seed's second network."
    )
    shown = {
        "Problem": data["problem"],
        "Method": map(method_name, data["method"]),
        "Seed": data["seed"],
        "λ_min(H)": data["smallest"],
        "λ_max(H)": data["largest"],
        "Pairs": data["pairs"],
        "r": data["r"],
    }
    return Table(f"§5.9: the spectrum after {data['step'].max()} steps", note, data, shown)
