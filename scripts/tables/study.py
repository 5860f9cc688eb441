"""A user's study: where each setting ends, and whether it differs from the first."""

import pandas as pd

from effsharp.reporting.results import Results
from effsharp.reporting.tables import Table, text
from scripts.common import study

_OPTIONAL = {
    "Test loss": "test_loss_median",
    "Test accuracy": "accuracy_median",
    "λ_max(H)": "sharpness_median",
    "S_eff": "s_eff_median",
    "S_eff / threshold": "load_median",
}


def build(results: Results) -> Table:
    data = study.summary(results)
    shown = {
        **({"Case": data["case"]} if data["case"].any() else {}),
        "Method": data["method"],
        "Setting": data["setting"],
        "Diverged": data["diverged"],
        "Final loss": [text(loss, 3) for loss in data["loss_median"]],
        "Quartiles": [
            f"[{text(low, 3)}, {text(high, 3)}]"
            for low, high in zip(data["loss_q1"], data["loss_q3"], strict=True)
        ],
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
    return Table(study.name_of(results), _note(results, data), study.for_csv(data), shown)


def _note(results: Results, data: pd.DataFrame) -> str:
    seeds, tests = int(data["runs"].max()), int(data["p"].notna().sum())
    batched = any(result.spec["batch_size"] for result in results.files.values())
    if study.uses_whole_set(results, study.curves(results)):
        loss = "the mean over the training set in evaluation mode"
    else:
        loss = "that of one mini-batch" if batched else "that of the training set"
    sentences = [
        f"Data: {study.sources(results)}.",
        f"Medians over {seeds} seed{'s' * (seeds > 1)}. The final loss is {loss}, and infinite for "
        "a run that diverged. The other columns are the last measurements of the other runs.",
    ]
    if tests:
        first = "the first row of its case" if data["case"].any() else "the first row"
        sentences.append(
            f"Each row is paired by seed with {first}: wins counts the seeds with a lower final "
            f"loss, and p is from the exact two-sided Wilcoxon test, then adjusted for {tests} "
            f"test{'s' * (tests > 1)} by Holm's method."
        )
        if (smallest := tests * 2.0 ** (1 - seeds)) >= study.LEVEL:
            sentences.append(
                f"With so few seeds no adjusted p can be below {text(min(smallest, 1.0), 2)}, so "
                f"nothing can be significant at {study.LEVEL}."
            )
    return " ".join(sentences)
