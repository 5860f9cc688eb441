"""A user's study: where each setting ends, and whether it differs from the first."""

import math

import pandas as pd

from effsharp.pipeline.reporting.results import Results
from effsharp.pipeline.reporting.tables import Table, intervals, text
from scripts.studies import study

_MEANS = {"cross_entropy": "cross-entropy", "half_squares_mean": "of ‖f − y‖²/2"}
_OPTIONAL = {
    "Test loss": "test_loss_median",
    "Test accuracy": "accuracy_median",
    "λ_max(H)": "sharpness_median",
    "S_eff": "s_eff_median",
    "η / limit": "load_median",
    "Its peak": "peak_load_median",
}


def build(results: Results) -> Table:
    curves = study.curves(results)
    whole_set = study.uses_whole_set(curves)
    data = study.summary(curves, whole_set)
    quartiles = intervals(data["loss_q1"], data["loss_q3"])
    shown = {
        **({"Case": data["case"]} if data["case"].any() else {}),
        "Method": data["method"],
        "Setting": data["setting"],
        "Diverged": data["diverged"],
        **({"Blew up": data["blew_up"]} if data["blew_up"].any() else {}),
        "Final loss": [text(loss, 3) for loss in data["loss_median"]],
        **({"Quartiles": quartiles} if data["runs"].max() > 1 else {}),
        **{
            heading: [text(value, 3) for value in data[column]]
            for heading, column in _OPTIONAL.items()
            if column in data and data[column].notna().any()
        },
    }
    if data["p"].notna().any():
        shown |= {
            "Wins": data["wins"],
            "p": [text(p, 2) for p in data["p"]],
            "p (Holm)": [text(p, 2) for p in data["p_holm"]],
        }
    title = f"{study.name_of(results)}: loss and stability at the end of training"
    return Table(title, _note(results, data, whole_set), study.for_csv(data), shown)


def _note(results: Results, data: pd.DataFrame, whole_set: bool) -> str:
    seeds, tests = int(data["runs"].max()), int(data["p"].notna().sum())
    losses = {result.spec["loss"] for result in results.files.values()}
    mean = " or ".join(sorted({_MEANS.get(name, "squared error") for name in losses}))
    sentences = [
        f"Data: {study.sources(results)}.",
        f"Medians over {seeds} seeds." if seeds > 1 else "One seed.",
        f"Losses are the mean {mean} on the whole set, in evaluation mode."
        if whole_set
        else "The final loss is the training loss on one batch, in training mode.",
        "A run that diverged has an infinite final loss and is left out of the measurements, "
        "which, but for the peak, are the last that were taken.",
    ]
    if tests:
        first = "the first row of its case" if data["case"].any() else "the first row"
        sentences.append(
            f"Each row is paired by seed with {first}: wins counts the seeds with a lower final "
            f"loss, and p is from the exact two-sided Wilcoxon test, then adjusted for {tests} "
            f"test{'s' * (tests > 1)} by Holm's method."
        )
        needed = math.floor(math.log2(tests / study.LEVEL)) + 2
        if seeds < needed:
            sentences.append(
                f"No adjusted p can fall below {study.LEVEL} with fewer than {needed} seeds."
            )
    return " ".join(filter(None, [*sentences, study.caveat(results)]))
