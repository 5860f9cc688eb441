"""How often each criterion predicts convergence on the map of step size × damping."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from effsharp.reporting.results import Results
from effsharp.reporting.tables import Table
from scripts.common.style import method_name
from scripts.extensions.phase import REDUCTION, phase_map

CRITERIA = {
    "s_eff": "η·S_eff < 2",
    "sharpness": "η·λ_max(H) < 2",
    "general_bound": "η·(Corollary IV.4) < 2",
}


def build(results: Results) -> Table:
    rows = []
    for method, runs in phase_map(results).groupby("method", sort=False):
        for key, name, when, says in _predictions(runs):
            right = says == runs["converges"]
            by_seed = right.groupby(runs["seed"]).mean()
            rows.append(
                {
                    "method": method,
                    "criterion": key,
                    "name": name,
                    "when": when,
                    "runs": len(runs),
                    "right": right.sum(),
                    "worst_seed": by_seed.min(),
                    "best_seed": by_seed.max(),
                    "approved": says.sum(),
                    "approved_but_failed": (says & ~runs["converges"]).sum(),
                    "refused_but_converged": (~says & runs["converges"]).sum(),
                }
            )
    data = pd.DataFrame(rows)
    shown = {
        "Method": map(method_name, data["method"]),
        "Criterion": data["name"],
        "At the": data["when"],
        "Right": [f"{r['right']} of {r['runs']}" for r in rows],
        "By seed": [f"{r['worst_seed']:.0%} to {r['best_seed']:.0%}" for r in rows],
        "Approved": data["approved"],
        "Approved, failed": data["approved_but_failed"],
        "Refused, converged": data["refused_but_converged"],
    }
    note = (
        f"A run converges if its last tenth stays below {REDUCTION:g} of its first loss, or its "
        "second half falls without a rise. Only a criterion at the start is a prediction; at the "
        "end it is a diagnosis, and a run that has overflowed counts as refused. μ_median is over "
        "the non-zero eigenvalues of the Fisher that the method uses. No criterion is set against "
        "a rule that measures nothing, so the counts do not show that measuring helps."
    )
    return Table("Criteria for convergence", note, data, shown)


def _predictions(runs: pd.DataFrame) -> Iterator[tuple[str, str, str, pd.Series]]:
    for when in ("start", "end"):
        for key, name in CRITERIA.items():
            yield key, name, when, runs["lr"] * runs[f"{key}_{when}"].fillna(np.inf) < 2
    yield "rule", "γ > η·λ_max(H)/2", "start", runs["damping"] > runs["rule_damping"]
    yield "paper_rule", "γ ≥ 0.1·μ_median", "start", runs["damping"] >= runs["paper_damping"]
