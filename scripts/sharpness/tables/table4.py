"""Table IV: final losses on the linear network, each method against SP-GD."""

from effsharp.pipeline.reporting.results import Results
from effsharp.pipeline.reporting.tables import Table, intervals, text
from scripts.common.style import method_name
from scripts.sharpness.regression import comparison


def build(results: Results) -> Table:
    data = comparison(results)
    seeds = data["runs"].max()
    note = (
        f"{seeds} seeds. Cohen's d (pooled) and the exact two-sided Wilcoxon test, paired by seed, "
        f"are against SP-GD, at the Bonferroni level {data['level'].iloc[0]:.4g}. The smallest "
        f"possible p is {text(2 / 2**seeds, 2)}, which only says that all signs agree. What "
        "the paper calls custom K-FAC forms no Fisher block; the block-diagonal row is added. "
        "Every d and p depends on SP-GD's runs, so see the claims table for what rounding decides."
    )
    shown = {
        "Method": map(method_name, data["method"]),
        "γ": data["damping"],
        "Median loss": data["median"],
        "Quartiles": intervals(data["q1"], data["q3"]),
        "Cohen's d": [text(d, 3) for d in data["cohens_d"]],
        "p": [text(p, 2) for p in data["p"]],
        "Significant": data["significant"],
        "Diverged": data["diverged"],
    }
    return Table("Table IV: regression with the linear network", note, data, shown)
