"""Effective sharpness, ε and δ of the full-width ResNet-18."""

from effsharp.pipeline.reporting.results import Results
from effsharp.pipeline.reporting.tables import Table, text
from scripts.cifar.epochs import by_epoch, origin
from scripts.cifar.resnet18 import measurements

PRECONDITIONERS = {"identity": "–", "kfac": "K-FAC's own", "empirical_fisher": "F + γI"}
MODES = {"train": "training", "eval": "evaluation"}


def build(results: Results) -> Table:
    data = measurements(results)
    lines = []
    for row in data.to_dict("records"):
        mode, metric = MODES[row["mode"]], PRECONDITIONERS[row["preconditioner"]]
        values = [(row["quantity"], metric, row["s_eff"], row["error"])]
        if row["preconditioner"] == "empirical_fisher":
            values += [
                ("ε = ‖H − G‖", "–", row["epsilon"], row["epsilon_error"]),
                ("δ = ‖G − F‖", "–", row["delta"], row["delta_error"]),
                ("Corollary IV.4", metric, row["general_bound"], float("nan")),
            ]
        for name, preconditioner, value, error in values:
            residual = text(error / abs(value), 2)
            lines.append((name, preconditioner, mode, text(value, 3), residual, row["converged"]))
    headings = ["Quantity", "P", "Batch norm", "Value", "Relative residual", "Converged"]
    first, source = data.dropna(subset="threshold").iloc[0], origin(results, "resnet18")
    accuracy = by_epoch(results, "resnet18")["accuracy"].iloc[-1]
    note = (
        f"{source} Measured on {first['samples']} augmented training images after {first['step']} "
        f"K-FAC steps; the run ends at {accuracy:.1%} accuracy. K-FAC's threshold, for the "
        f"training-mode S_eff, is {text(first['threshold'], 3)}, since clipping multiplied "
        f"this step by {text(first['clip_factor'], 2)}. Corollary IV.4 bounds the S_eff of "
        "F + γI, not K-FAC's. All values depend on the sample."
    )
    shown = dict(zip(headings, zip(*lines, strict=True), strict=True))
    return Table("Effective sharpness of a ResNet-18", note, data.assign(origin=source), shown)
