"""A user's study: where each setting ends, and whether it differs from the first."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from effsharp.errors import InputError
from effsharp.experiments.specs.figure import TableOptions
from effsharp.experiments.specs.validation import unknown
from effsharp.pipeline.reporting.results import Results
from effsharp.pipeline.reporting.tables import Table, intervals, text
from scripts.studies import study

_MEANS = {"cross_entropy": "cross-entropy", "half_squares_mean": "of ‖f − y‖²/2"}
_MEDIANS = {
    "test_loss": "Test loss",
    "accuracy": "Test accuracy",
    "sharpness": "λ_max(H)",
    "s_eff": "S_eff",
    "load": "η / limit",
    "peak_load": "Its peak",
}


def build(results: Results, options: TableOptions | None = None) -> Table:
    curves, chosen = study.marked_curves(results), options and options.columns
    whole_set, extra = study.uses_whole_set(curves), [c for c in chosen or () if "." in c]
    curves = curves.assign(**{name: curves["run"].map(_last(results, name)) for name in extra})
    if "sharpness" in (chosen or ()):
        curves["sharpness"] = curves["sharpness"].fillna(curves["s_eff"].where(curves["is_plain"]))
    data = study.summary(curves, whole_set, extra)
    shown = {"Case": data["case"]} if data["case"].any() else {}
    shown |= {"Method": data["method"], "Setting": data["setting"]}
    columns = chosen or list(_telling(data))
    # Whichever are chosen, a ruined run must not pass for a sound one.
    is_hidden = chosen and data["ruined"].any() and not {"ruined", "phase"} & {*columns}
    for column in ["ruined"] * bool(is_hidden) + columns:
        shown |= _cells(data, column)
    title = f"{study.name_of(results)}: loss and stability at the end of training"
    return Table(
        title, _note(results, data, whole_set, "tests" in columns), study.for_csv(data), shown
    )


def _telling(data: pd.DataFrame) -> Iterator[str]:
    """The columns that have something to show."""
    yield "diverged"
    yield from ["ruined"] * int((data["ruined"] > data["diverged"]).any())
    yield from ["blew_up"] * int(data["blew_up"].any())
    yield "final_loss"
    yield from ["quartiles"] * int(data["runs"].max() > 1)
    yield from (c for c in _MEDIANS if f"{c}_median" in data and data[f"{c}_median"].notna().any())
    yield from ["tests"] * int(data["p"].notna().any())


def _cells(data: pd.DataFrame, column: str) -> dict[str, Any]:
    if column == "tests":
        tests = {"p": "p", "p (Holm)": "p_holm"}
        return {"Wins": data["wins"]} | {k: [text(p, 2) for p in data[v]] for k, v in tests.items()}
    if column == "quartiles":
        return {"Quartiles": intervals(data["loss_q1"], data["loss_q3"])}
    if column == "final_loss":
        return {"Final loss": [text(loss, 3) for loss in data["loss_median"]]}
    if column in data:
        return {column.replace("_", " ").capitalize(): data[column]}
    values = data.get(f"{column}_median", [math.nan] * len(data))
    return {_MEDIANS.get(column, column): [text(value, 3) for value in values]}


def _last(results: Results, name: str) -> dict[str, float]:
    """By run, the last value of PROBE.COLUMN."""
    label, _, column = name.partition(".")
    tables = {p: results.table(p, label) for p, r in results.files.items() if label in r.records}
    known = {str(c) for table in tables.values() for c in table.select_dtypes("number")} - {"step"}
    if tables and column not in known:
        raise InputError(f"table.columns: {label}: {unknown('number', column, known)}")
    if any(t.groupby("step")[column].nunique().max() > 1 for t in tables.values() if column in t):
        raise InputError(f"table.columns: {name} is a curve, and a cell takes one number.")
    return {path: table[column].iloc[-1] for path, table in tables.items() if column in table}


def _note(results: Results, data: pd.DataFrame, whole_set: bool, has_tests: bool) -> str:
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
    if (data["ruined"] > data["diverged"]).any():
        sentences.append("A run is ruined if it diverged, or its loss or its state ended badly.")
    if tests and has_tests:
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
