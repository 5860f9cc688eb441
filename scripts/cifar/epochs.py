"""The CIFAR-10 records by epoch, and the words that say what size and data they are from."""

import math
from typing import Any

import pandas as pd

from effsharp.experiments.result_file import ARCHIVE_FOLDER
from effsharp.pipeline.reporting.results import Results
from scripts.common.style import method_name

_COLUMNS = {
    "accuracy": {"accuracy": "accuracy"},
    "sharpness": {"sharpness": "sharpness", "converged": "sharpness_converged"},
    "effective_sharpness": {
        "sharpness": "training_sharpness",
        "s_eff": "s_eff",
        "error": "s_eff_error",
        "converged": "s_eff_converged",
        "threshold": "threshold",
        "clip_factor": "clip_factor",
    },
    "bounds": {
        "s_eff": "fisher_s_eff",
        "epsilon": "epsilon",
        "delta": "delta",
        "general_bound": "general_bound",
        "converged": "fisher_s_eff_converged",
    },
}
SETTINGS = ["method", "lr", "damping", "period", "clip", "seed", "status", "blew_up", "params"]


def by_epoch(results: Results, experiment: str, **where: Any) -> pd.DataFrame:
    """One row per run and epoch. A run that diverged has no values for the epochs it missed."""
    frames = []
    for run in results.runs(experiment, **where).to_dict("records"):
        length = math.ceil(run["data.samples"] / run["batch_size"])
        frame = pd.DataFrame({"epoch": range(1, run["steps"] // length + 1)})
        training = results.records(experiment, "training", run=run["run"]).set_index("step")
        # CPU time does not count the other jobs that share the machine, but it misses a GPU's.
        clock = "wall_seconds" if run["device"] == "cuda" or run["threads"] > 1 else "cpu_seconds"
        frame["seconds"] = training[clock].reindex(frame["epoch"] * length).to_numpy()
        if shared_gpu(results, run["run"]):
            frame["seconds"] = math.nan
        for table, names in _COLUMNS.items():
            if table in results.file(run["run"]).records:
                records = results.records(experiment, table, run=run["run"])
                probe = records.reindex(columns=list(names)).rename(columns=names)
                probe["epoch"] = -(-records["step"] // length)
                frame = frame.merge(probe, on="epoch", how="left")
        frames.append(frame.assign(**{key: run.get(key, math.nan) for key in ["run", *SETTINGS]}))
    measured = [name for names in _COLUMNS.values() for name in names.values()]
    data = pd.concat(frames).reindex(columns=["run", *SETTINGS, "epoch", "seconds", *measured])
    data["unclipped_threshold"] = data["threshold"] * data["clip_factor"]
    return data.reset_index(drop=True)


def shared_gpu(results: Results, path: str) -> bool:
    """Then the run's time is mostly that of the other runs."""
    return (results.file(path).provenance.get("jobs_per_gpu") or 1) > 1


def origin(results: Results, *experiments: str) -> str:
    """What is missing, the size, the data and the device, for every figure and table to print."""
    entries = [entry for name in experiments for entry in results.manifest[name]]
    here = results.at_hand()
    runs = pd.concat(here.runs(name) for name in experiments if here.manifest[name])
    facts = pd.DataFrame([results.file(path).provenance for path in runs["run"]])

    def listed(values: pd.Series, style: str = "") -> str:
        return " and ".join(format(value, style) for value in values.dropna().unique()) or "unknown"

    words = (
        f"ResNet-18 of width {listed(runs['model.width'])}, {listed(runs['params'], ',')} "
        f"parameters; {listed(runs['data.samples'], ',')} training and "
        f"{listed(runs['data.test_samples'], ',')} {evaluation_set(runs)} images. "
        f"Data: {listed(facts['data_source'])}. Device: {listed(facts['device'])}."
    )
    if runs["run"].str.contains(ARCHIVE_FOLDER).any():
        words += f" Archived results, from commit {listed(facts['commit'])}."
    if "TF32" in list(facts.get("training_precision", ())):
        words += " Trained with TF32; curvature is measured in full float32."
    if lacking := dict.fromkeys(method_name(e["method"]) for e in entries if not e["path"]):
        count = f"{len(runs)} of {len(entries)} runs"
        words = f"Partial: {count} (missing among: {'; '.join(lacking)}). {words}"
    return words


def evaluation_set(runs: pd.DataFrame) -> str:
    return "validation" if runs["data.validation"].all() else "test"
