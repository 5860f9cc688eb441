"""How often each criterion predicts convergence on the map of step size × damping."""

from effsharp.pipeline.reporting.results import Results
from effsharp.pipeline.reporting.tables import Table
from scripts.common.style import method_name, problem_name
from scripts.extensions.phase import REDUCTION, phase_map, scores


def build(results: Results) -> Table:
    runs = phase_map(results)
    data = scores(runs)
    rows = data.to_dict("records")
    shown = {
        "Method": map(method_name, data["method"]),
        "Criterion": data["name"],
        "Measures": data["measures"],
        "Right": [f"{r['right']} of {r['runs']}" for r in rows],
        **{f"On the {problem_name(p)}": data[f"right_{p}"] for p in runs["problem"].unique()},
        "By seed": [f"{r['worst_seed']:.0%} to {r['best_seed']:.0%}" for r in rows],
        "Approved": data["approved"],
        "Approved, failed (slow)": [
            f"{r['approved_but_failed']} ({r['approved_but_slow']})" for r in rows
        ],
        "Refused, converged": data["refused_but_converged"],
    }
    note = (
        f"A run converges if its last tenth stays below {REDUCTION:g} of its first loss. A slow "
        "one has not, but still falls without a rise. Every criterion is taken at the start. A "
        "fitted limit is the best one on the same problem's other seeds, or elsewhere on the other "
        "problem. μ_median is over the non-zero eigenvalues of the method's Fisher."
    )
    return Table("Criteria for convergence", note, data, shown)
