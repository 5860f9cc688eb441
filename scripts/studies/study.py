"""A user's study: its runs by case and setting, their curves, and the paired tests."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from effsharp.experiments.optimizers import gd as gd_settings
from effsharp.experiments.result_file import ARCHIVE_FOLDER
from effsharp.experiments.specs.sweep import DERIVED
from effsharp.experiments.specs.validation import validate
from effsharp.pipeline.reporting.blow_ups import blew_up, is_ruined
from effsharp.pipeline.reporting.results import Results
from effsharp.pipeline.reporting.statistics import holm, quartiles, wilcoxon_p
from effsharp.pipeline.reporting.tables import inert
from scripts.studies import phases

LEVEL = 0.05
NAMES = ["case", "method", "setting"]
_MEASURED = ("test_loss", "accuracy", "sharpness", "s_eff", "threshold", "load", "peak_load")
_NOT_PLOTTED = [
    *("converged", "error", "sharpness_error", "noise_error", "validation"),
    *("lr", "blind_loss", "response", "weight_size"),
]
_SHOWN_ALWAYS = ("lr", "damping")
_LINEAR = (
    "Some runs have no margin from the stability probe, so theirs is S_eff over its threshold."
)
_SELF_DAMPING = (
    "GaussNewton damps each step until the loss falls, so η / limit is no advice on its rate."
)
Spec = Mapping[str, Any]


def name_of(results: Results) -> str:
    (name,) = results.manifest
    return name


def runs_of(results: Results) -> pd.DataFrame:
    """One row per run. A case is a problem at one batch size; tests compare within a case."""
    entries = results.manifest[name_of(results)]
    tasks = [_task(entry) for entry in entries]
    runs = pd.DataFrame(
        {
            "run": [entry["path"] for entry in entries],
            "case": _differences(tasks),
            "method": [entry["method"] for entry in entries],
            "setting": "",
            "seed": [entry["spec"]["seed"] for entry in entries],
            "status": [results.file(entry["path"]).status for entry in entries],
            "blew_up": [blew_up(results.file(entry["path"])) for entry in entries],
            "ruined": [is_ruined(results.file(entry["path"])) for entry in entries],
        }
    )
    for _, group in runs.groupby("method"):
        optimizers = [entries[index]["spec"]["optimizer"] for index in group.index]
        runs.loc[group.index, "setting"] = _differences(optimizers, _SHOWN_ALWAYS)
    return runs


def names_apart(settings: Sequence[Spec]) -> tuple[list[str], list[str]]:
    """For flat settings, what tells apart their cases, and their optimizers within a method."""
    own = [{k: v for k, v in each.items() if k.startswith("optimizer.")} for each in settings]
    pairs = list(zip(settings, own, strict=True))
    cases = _differences([{k: a[k] for k in a if k not in b and k != "method"} for a, b in pairs])
    details = _differences([b | {"problem": a["method"]} for a, b in pairs], names_problem=False)
    return cases, details


def curves(results: Results) -> pd.DataFrame:
    """Each run's loss at every step, beside what its probes measured there.

    `threshold` allows for clipping. `load` is the learning rate over the largest stable one: from
    the stability probe, and infinite once the run is ruined, or else S_eff over `threshold`.
    """
    runs = runs_of(results)
    frames = {path: _curve(results, path) for path in runs["run"].unique()}
    data = runs.merge(pd.concat(frames, names=["run", "step"]).reset_index(), on="run")
    data = data.reindex(columns=data.columns.union(["sharpness", "s_eff", "threshold"], sort=False))
    load = data["s_eff"] / data["threshold"]
    if "state" in data:
        own = (1 - data["margin"]).mask(data["state"] == "ruined", np.inf)
        load = own.where(data.groupby("run")["state"].transform("count") > 0, load)
    return data.assign(load=load)


def marked_curves(results: Results) -> pd.DataFrame:
    """`curves`, with `is_plain` for the runs that have P = I, so that S_eff is λ_max(H)."""
    data = curves(results)
    entries = results.manifest[name_of(results)]
    is_gd = data["run"].map({e["path"]: _is_plain(e["spec"]) for e in entries})
    measured = data.dropna(subset=["s_eff", "sharpness"])
    agree = (measured["s_eff"] == measured["sharpness"]).groupby(measured["run"]).all()
    return data.assign(is_plain=is_gd | data["run"].isin(agree.index[agree]))


def caveat(results: Results) -> str:
    """Where η / limit does not mean what it usually does."""
    lacks = any(
        any(probe["name"] == "effective_sharpness" for probe in result.spec["probes"].values())
        and result.status == "finished"
        and not any("state" in table for table in result.records.values())
        for result in results.files.values()
    )
    adapts = any(r.spec["optimizer"]["name"] == "gauss_newton" for r in results.files.values())
    return " ".join([_LINEAR] * lacks + [_SELF_DAMPING] * adapts)


def summary(data: pd.DataFrame, whole_set: bool, extra: Sequence[str] = ()) -> pd.DataFrame:
    """Each setting's medians at the end, of `extra` too, and a test against its case's first."""
    cases = phases.ends(data, [*NAMES, "seed"], whole_set).groupby("case", sort=False)
    rows = [row for _, case in cases for row in _compare(case, [*_MEASURED, *extra])]
    table = pd.DataFrame(rows)
    tested = table["p"].notna()
    table["p_holm"] = pd.Series(holm(table.loc[tested, "p"]), table.index[tested])
    return table.assign(significant=(table["p_holm"] < LEVEL).where(tested, None))


def uses_whole_set(data: pd.DataFrame) -> bool:
    """Whether every run ends with `split_loss`, which has neither batch noise nor dropout."""
    if "train_loss" not in data:
        return False
    ends = data[data["status"] == "finished"].groupby("run").tail(1)
    return bool(ends["train_loss"].notna().all())


def sources(results: Results) -> str:
    found = {result.provenance["data_source"]: None for result in results.files.values()}
    is_archived = any(ARCHIVE_FOLDER in path for path in results.files)
    return "; ".join(found) + " (archived results)" * is_archived


def for_csv(data: pd.DataFrame) -> pd.DataFrame:
    data = data.drop(columns=["run", "is_plain"], errors="ignore")
    return data.assign(**{name: data[name].map(inert) for name in NAMES})


def _compare(case: pd.DataFrame, columns: Sequence[str]) -> Iterator[dict[str, Any]]:
    reference = None
    for names, runs in case.groupby(NAMES, sort=False):
        losses = runs.set_index("seed")["final"]
        finished = runs[runs["status"] == "finished"]
        row: dict[str, Any] = dict(zip(NAMES, names, strict=True))
        row |= {"runs": len(runs), "diverged": len(runs) - len(finished)}
        row |= {"blew_up": runs["blew_up"].sum(), "ruined": runs["ruined"].sum()}
        row["phase"] = phases.typical(runs["phase"])
        row["loss_q1"], row["loss_median"], row["loss_q3"] = quartiles(losses)
        for column in columns:
            if column in finished:
                measured = finished[column].dropna()
                row[f"{column}_median"] = measured.median() if len(measured) else np.nan
        if reference is None:
            reference = losses
            yield row | {"wins": np.nan, "p": np.nan}
        else:
            paired = reference[losses.index]
            yield row | {"wins": (losses < paired).sum(), "p": wilcoxon_p(losses, paired)}


def _is_plain(spec: Spec) -> bool:
    """Whether its threshold bounds λ_max(H). A summed loss's grows with the examples measured."""
    probes = (p for p in spec["probes"].values() if p["name"].endswith("sharpness"))
    sizes = {spec["batch_size"], *(probe.get("samples") for probe in probes)}
    return spec["optimizer"]["name"] == "gd" and (spec["loss"] != "half_squares" or len(sizes) < 2)


def _curve(results: Results, path: str) -> pd.DataFrame:
    spec = results.file(path).spec
    curve = results.table(path, "training").set_index("step")[["loss"]]
    # Of several probes of one kind, the first counts.
    labels = {probe["name"]: label for label, probe in reversed(spec["probes"].items())}
    for kind in ("sharpness", "effective_sharpness", "stability", "accuracy", "split_loss"):
        if kind in labels and labels[kind] in results.file(path).records:
            rows = results.table(path, labels[kind]).set_index("step")
            rows = rows.rename(columns={"train": "train_loss", "test": "test_loss"})
            for column in rows.columns.intersection(["sharpness", "s_eff"]):
                rows[f"{column}_converged"] = rows["converged"]
            if kind == "stability":
                rows["load_converged"] = rows["converged"].where(
                    rows.reindex(columns=["state"])["state"] == "healthy"
                )
            for column in {"sharpness", "sharpness_converged"} & {*rows} & {*curve}:
                curve[column] = curve[column].where(curve[column].notna(), rows[column])
            rows = rows.drop(columns=[*_NOT_PLOTTED, *curve.columns], errors="ignore")
            curve = curve.join(rows)
    if "sharpness" in curve and "threshold" not in curve:
        curve["threshold"] = _plain_thresholds(spec, curve["sharpness"].dropna().index)
    return curve


def _plain_thresholds(spec: Spec, steps: pd.Index) -> pd.Series:
    """Gradient descent's follow from its settings, unless it clips or sums its loss."""
    if (
        spec["optimizer"]["name"] != "gd"
        or spec["optimizer"]["clip"]
        or spec["loss"] == "half_squares"
    ):
        return pd.Series(np.nan, steps)
    from effsharp.curvature.preconditioners.step_rule import heavy_ball  # which loads torch

    gd = validate(
        gd_settings.Settings, {k: v for k, v in spec["optimizer"].items() if k != "name"}, "gd"
    )
    rates = pd.Series([gd.lr * gd.factor(step, spec["steps"]) for step in steps], steps)
    return heavy_ball(gd.momentum, 1.0, gd.nesterov, gd.dampening)["limit"] / rates


def _task(entry: Mapping[str, Any]) -> dict[str, Any]:
    spec = entry["spec"]
    parts = {f"{part}.{k}": v for part in ("data", "model") for k, v in spec[part].items()}
    return {"problem": entry["problem"], **parts, "batch_size": spec["batch_size"] or "full"}


def _differences(
    settings: Sequence[Spec], always: Sequence[str] = (), names_problem: bool = True
) -> list[str]:
    """For each, the values that tell it from the others of its problem, as text."""
    values: dict[tuple[Any, str], set[str]] = {}
    for own in settings:
        for key, value in own.items():
            values.setdefault((own.get("problem"), key), set()).add(repr(value))
    several_problems = names_problem and len({own.get("problem") for own in settings}) > 1

    crowded = {axis for axis, rivals in values.items() if _alike_when_rounded(rivals)}

    def describe(own: Spec) -> str:
        shown = [own["problem"]] if several_problems else []
        for key, value in own.items():
            word, axis = key.rpartition(".")[2], (own.get("problem"), key)
            if word not in DERIVED and (key in always or len(values[axis]) > 1):
                rounds = isinstance(value, float) and axis not in crowded
                shown.append(f"{word} {value:.4g}" if rounds else f"{word} {value}")
        return ", ".join(shown)

    return [describe(own) for own in settings]


def _alike_when_rounded(rivals: set[str]) -> bool:
    """Whether four digits fail to tell these values apart."""
    rounded = {f"{float(text):.4g}" if text[-1].isdigit() else text for text in rivals}
    return len(rounded) < len(rivals)
