"""Table VI: the long CIFAR-10 runs, with the controls and with effective sharpness."""

import pandas as pd

from effsharp.pipeline.reporting.results import Results
from effsharp.pipeline.reporting.tables import Table, text
from scripts.cifar.epochs import SETTINGS, by_epoch, origin, shared_gpu
from scripts.common.style import method_name

ROWS = {
    "lr": "η",
    "damping": "γ",
    "seed": "Seed",
    "status": "Status",
    "final_percent": "Final accuracy (%)",
    "best_percent": "Best accuracy (%)",
    "best_epoch": "Epoch of the best",
    "mean_sharpness": "Mean λ_max(H), evaluation mode",
    "median_sharpness": "Median λ_max(H), evaluation mode",
    "peak_sharpness": "Peak λ_max(H), evaluation mode",
    "median_training_sharpness": "Median λ_max(H), training mode",
    "median_s_eff": "Median S_eff, training mode",
    "worst_residual": "Largest relative residual of S_eff",
    "median_unclipped_threshold": "Median threshold without clipping, (2 + 2β)/η",
    "median_clip_factor": "Median clipping factor c",
    "median_load": "Median S_eff / threshold",
    "seconds": "Training time (s)",
}


def build(results: Results) -> Table:
    epochs = by_epoch(results.at_hand(), "cifar_final")
    source = origin(results, "cifar_final")
    data = pd.DataFrame([_summary(run) for _, run in epochs.groupby("run", sort=False)])
    shared = any(shared_gpu(results, path) for path in epochs["run"].unique())
    rows = {name: heading for name, heading in ROWS.items() if not (shared and name == "seconds")}
    shown = {"Quantity": list(rows.values())}
    for row in data.to_dict("records"):
        seed = f", seed {row['seed']}" if data["seed"].nunique() > 1 else ""
        shown[method_name(row["method"]) + seed] = [text(row[name], 3) for name in rows]
    note = (
        f"{source} Statistics are over {epochs['epoch'].max()} epochs. The paper has K-FAC and "
        "plain SGD; the other two are controls. Only K-FAC is tuned. Its direction is clipped, "
        "which multiplies the step size by c. S_eff uses each method's own P. "
    )
    if shared:
        note += "The runs shared their GPU, so no times are given."
    else:
        note += "Times leave out evaluation and measurement."
    return Table("Table VI: CIFAR-10", note, data.assign(origin=source), shown)


def _summary(run: pd.DataFrame) -> dict[str, object]:
    best = run.sort_values("accuracy", ascending=False, kind="stable").iloc[0]
    medians = ["sharpness", "training_sharpness", "s_eff", "unclipped_threshold", "clip_factor"]
    return {
        **{name: run[name].iloc[0] for name in SETTINGS},
        "final_percent": 100 * run["accuracy"].iloc[-1],
        "best_percent": 100 * best["accuracy"],
        "best_epoch": best["epoch"],
        "mean_sharpness": run["sharpness"].mean(),
        "peak_sharpness": run["sharpness"].max(),
        **{f"median_{name}": run[name].median() for name in medians},
        "median_load": (run["s_eff"] / run["threshold"]).median(),
        "worst_residual": (run["s_eff_error"] / run["s_eff"].abs()).max(),
        "seconds": run["seconds"].iloc[-1],
    }
