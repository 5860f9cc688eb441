"""The damping sweep of §5.16 and the rule of thumb that it is meant to test."""

import pandas as pd

from effsharp.pipeline.reporting.results import Results
from effsharp.pipeline.reporting.tables import summarise

RULE_FACTOR = 0.1
RANK_THRESHOLD = 1e-10


def sweep(results: Results) -> pd.DataFrame:
    """The loss at θ_T: here the paper reads it after the last update."""
    return summarise(results.at_end("damping_sweep"), ["damping"], ["loss"]).sort_values("damping")


def rule_of_thumb(results: Results) -> tuple[float, int, int]:
    """0.1·μ_median over F's non-zero eigenvalues at θ₀, their number, and the number of all."""
    spectra = results.records("damping_rule", "fisher")
    values = spectra.loc[spectra["run"] == spectra["run"].iloc[0], "value"]
    nonzero = values[values > RANK_THRESHOLD]
    return RULE_FACTOR * nonzero.median(), len(nonzero), len(values)
