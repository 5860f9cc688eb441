"""The result files of some experiments, as DataFrames."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from effsharp.experiments.result_file import Columns, Result, read_result
from effsharp.pipeline.reporting.blow_ups import MEANING, blew_up, is_ruined

Manifest = Mapping[str, Sequence[Mapping[str, Any]]]
RERUNS = "reruns"


class MissingRunsError(LookupError):
    """What was asked for is not among the results. The message says what."""


def settings_of(entry: Mapping[str, Any]) -> dict[str, Any]:
    """A run's settings as one flat row: `lr`, `seed`, `data.samples`, `bounds.damping`, ..."""
    spec = dict(entry["spec"])
    optimizer = dict(spec.pop("optimizer"))
    parts = {"data": spec.pop("data"), "model": spec.pop("model"), **spec.pop("probes")}
    names = {"problem": entry["problem"], "method": entry["method"], "run": entry["path"]}
    names["optimizer"] = optimizer.pop("name")
    # A user's optimizer may call its settings anything.
    taken = {*names, *spec, "status", "blew_up", "ruined", "weights", "params", "step"}
    return {
        **names,
        **{f"optimizer.{k}" if k in taken else k: v for k, v in optimizer.items()},
        "loss_fn": spec.pop("loss"),
        **spec,
        **{f"{part}.{key}": value for part in parts for key, value in parts[part].items()},
    }


def has_settings(row: Mapping[str, Any], wanted: Mapping[str, Any]) -> bool:
    return all(row.get(key) == value for key, value in wanted.items())


@dataclass(frozen=True)
class Results:
    """Each method takes an experiment and, as keywords, settings that its runs must have."""

    manifest: Manifest
    withheld: Mapping[str, str] = field(default_factory=dict)
    """Experiments that must not be used, each with the reason."""
    rerun: int | None = None
    """If set, records come from that perturbed rerun of each run."""
    unconverged: set[tuple[str, str, int]] = field(default_factory=set)
    """The run, table and step of each solve read so far that missed its tolerance."""
    files: dict[str, Result] = field(default_factory=dict, repr=False)
    """The result files read so far, by path."""
    _losses: dict[tuple[str, int | None], pd.DataFrame] = field(default_factory=dict, repr=False)
    """The `training` tables made so far, by path and rerun. Claims ask for each many times."""

    def planned(self, experiment: str, **where: Any) -> pd.DataFrame:
        """One row of settings per run. Reads no file."""
        if experiment in self.withheld:
            raise MissingRunsError(self.withheld[experiment])
        rows = map(settings_of, self.manifest.get(experiment, ()))
        chosen = [row for row in rows if has_settings(row, where)]
        if not chosen:
            raise MissingRunsError(f"the config has no run of {_describe(experiment, where)}")
        if any(row["run"] is None for row in chosen):
            raise MissingRunsError(f"the archive lacks a run of {_describe(experiment, where)}")
        return pd.DataFrame(chosen)

    def at_hand(self) -> Results:
        """Without the runs that a partial archive lacks. What is built on it must say so."""
        kept = {name: [e for e in entries if e["path"]] for name, entries in self.manifest.items()}
        return replace(self, manifest=kept)

    def runs(self, experiment: str, **where: Any) -> pd.DataFrame:
        """One row per run: its settings, its `status`, `blew_up`, `ruined` and `params`."""
        runs = self.planned(experiment, **where)
        files = [self.file(path) for path in runs["run"]]
        if any(weights := [file.provenance.get("weights") for file in files]):
            runs = runs.assign(weights=pd.Series(weights))
        return runs.assign(
            ruined=list(map(is_ruined, files)),
            status=[file.status for file in files],
            blew_up=list(map(blew_up, files)),
            params=[file.params for file in files],
        )

    def records(self, experiment: str, table: str, **where: Any) -> pd.DataFrame:
        """The rows of one probe, or of `training`, beside the columns of `runs`."""
        return self._records(experiment, table, where)

    def _records(
        self, experiment: str, table: str, where: Mapping[str, Any], steps_left: int | None = None
    ) -> pd.DataFrame:
        runs = self.runs(experiment, **where)
        found = {p: self.table(p, table) for p in runs["run"] if table in self.file(p).records}
        if not found:
            raise MissingRunsError(f"no run of {_describe(experiment, where)} records {table!r}")
        rows = pd.concat(found, names=["run"]).reset_index(level="run")
        if steps_left is not None:  # before the merge, which is the slow part
            steps = rows["run"].map(dict(zip(runs["run"], runs["steps"], strict=True)))
            rows = rows[rows["step"] == steps - steps_left]
        return runs.merge(rows, on="run", suffixes=("_setting", ""))

    def curves(self, experiment: str, table: str = "training", **where: Any) -> pd.DataFrame:
        """The records taken before an update, so without those at θ_T."""
        records = self.records(experiment, table, **where)
        return records[records["step"] < records["steps"]]

    def final(self, experiment: str, table: str = "training", **where: Any) -> pd.DataFrame:
        """The records at θ_{T−1}, where the sharpness paper reads its final values."""
        return self._records(experiment, table, where, steps_left=1)

    def at_end(self, experiment: str, table: str = "training", **where: Any) -> pd.DataFrame:
        """The records at θ_T, after the last update."""
        return self._records(experiment, table, where, steps_left=0)

    def file(self, path: str) -> Result:
        if path not in self.files:
            self.files[path] = _renamed(read_result(path), self._specs.get(path))
        return self.files[path]

    @cached_property
    def _specs(self) -> dict[str, Mapping[str, Any]]:
        return {e["path"]: e["spec"] for entries in self.manifest.values() for e in entries}

    def perturbed(self, rerun: int) -> Results:
        return replace(self, rerun=rerun)

    def caveat(self) -> str:
        """A sentence to show with any value computed from what has been read, if one is due."""
        count = len(self.unconverged)
        return f"{count} of the eigenvalue solves behind this did not converge." if count else ""

    def blow_ups(self) -> str:
        """Likewise, of the runs read so far that a count of diverged ones would pass over."""
        count = sum(map(blew_up, self.files.values()))
        return f"In {count} of the runs that did not diverge, the loss {MEANING}." if count else ""

    def table(self, path: str, table: str) -> pd.DataFrame:
        """One table of one result file."""
        if table == "training" and (path, self.rerun) in self._losses:
            return self._losses[path, self.rerun].copy()
        records, steps = self.file(path).records, self.file(path).spec["steps"]
        if self.rerun is None:
            frame = _as_frame(records[table])
        else:
            frame = _as_frame(records.get(f"{RERUNS}.{table}", {"rerun": []}))
            frame = frame[frame["rerun"] == self.rerun]
            if frame.empty:
                raise MissingRunsError(f"{path} has no perturbed rerun {self.rerun} of {table!r}")
        if "converged" in frame:
            missed = frame.loc[~frame["converged"].astype(bool), "step"]
            self.unconverged.update((path, table, step) for step in missed)
        if table == "training":
            # A run that stopped keeps an infinite loss, so no mean is taken over survivors only.
            frame = frame.set_index("step").reindex(range(steps + 1)).reset_index(names="step")
            frame["loss"] = frame["loss"].fillna(np.inf)
            self._losses[path, self.rerun] = frame.copy()
        return frame


def _renamed(result: Result, spec: Mapping[str, Any] | None) -> Result:
    """A user's file enters a run by its content, and may have had another name then."""
    source = result.provenance.get("data_source", "")
    for key in ("function", "path") if spec else ():
        old, new = (own["data"].get(key) for own in (result.spec, spec) if own)
        if isinstance(old, str) and isinstance(new, str):
            old, new = (name if key == "function" else Path(name).name for name in (old, new))
            if source.startswith(old):
                result.provenance["data_source"] = new + source.removeprefix(old)
    return result


def _as_frame(columns: Columns) -> pd.DataFrame:
    return pd.DataFrame(
        {
            name: [np.nan if cell is None else cell for cell in cells]
            for name, cells in columns.items()
        }
    )


def _describe(experiment: str, where: Mapping[str, Any]) -> str:
    settings = ", ".join(f"{key} = {value}" for key, value in where.items())
    return f"{experiment!r} with {settings}" if where else repr(experiment)
