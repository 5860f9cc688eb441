"""Each bound of the SGN paper, the measured value, their ratio, and whether its conditions held."""

import pandas as pd

from effsharp.pipeline.reporting.results import Results
from effsharp.pipeline.reporting.tables import Table, text
from scripts.sgn.bounds import GROUPS, LEVEL

NOTE = (
    "Each row shows its tightest case among the seeds, sizes and steps. A bound on an expectation "
    "is compared in the mean over seeds, and holds unless a one-sided t-test rejects it at "
    f"{LEVEL:.0%}, shared among its cases. A bound is vacuous if it "
    "exceeds the trivial one: the starting gap for Theorem 1, the ball's diameter for Theorem 2. "
    "Theorem 1 as printed measures from the infimum over all predictions, and corrected from the "
    "best point found in the ball. Only the printed Lemma 1, Theorem 1 and eq. 17 use the printed "
    "constants. The conditions are ξ ≥ 2 for Theorem 1, and Assumption 2 with (8) for Lemma 3 and "
    "Theorem 2; a bound is infinite where no μ_0 > 0 could be certified."
)


def build(results: Results) -> Table:
    data = pd.DataFrame(row for group in GROUPS for row in group(results))
    data["vacuous"] = (data["bound"] > data["trivial"]).where(data["trivial"].notna())
    shown = {
        "Statement": data["statement"],
        "Setting": data["setting"],
        **{k.capitalize(): [text(v, 3) for v in data[k]] for k in ("measured", "bound", "ratio")},
        "Holds": [f"{held} of {n}" for held, n in zip(data["holds"], data["cases"], strict=True)],
        "Conditions met": data["conditions_met"],
        "Vacuous": data["vacuous"],
    }
    return Table("Stochastic Gauss–Newton: the bounds against measurements", NOTE, data, shown)
