"""ε, δ, S_eff and the bounds on the MNIST network, with residuals."""

from effsharp.pipeline.reporting.results import Results
from effsharp.pipeline.reporting.tables import Table, plus_minus, summarise, text
from scripts.extensions.mnist_bounds import VALUES, measurements

BY = ["fisher", "samples", "step"]


def build(results: Results) -> Table:
    runs = measurements(results)
    runs["ideal_holds"] = runs["s_eff"] <= runs["ideal_bound"]
    extra = runs.groupby(BY, as_index=False).agg(
        residual=("residual", "max"), ideal_holds=("ideal_holds", "sum")
    )
    data = summarise(runs, BY, VALUES).merge(extra, on=BY)
    shown = {
        "Fisher": data["fisher"].map({"empirical_fisher": "F", "gauss_newton": "G"}),
        "Images": data["samples"],
        "Step": data["step"],
        "Seeds": data["runs"],
        "ε": plus_minus(data, "epsilon", ".2f"),
        "δ": plus_minus(data, "delta", ".2f"),
        "S_eff": plus_minus(data, "s_eff", ".0f"),
        "Theorem IV.2": plus_minus(data, "ideal_bound", ".0f"),
        "Corollary IV.4": plus_minus(data, "general_bound", ".0f"),
        "Largest residual": [text(residual, 2) for residual in data["residual"]],
    }
    note = (
        f"Mean ± s.d. over seeds, along GD with {runs['params'].iloc[0]:,} parameters. Smaller "
        "samples are drawn from the training images. Residuals are relative."
    )
    return Table("The bounds on MNIST", note, data, shown)
