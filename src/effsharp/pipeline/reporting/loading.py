"""Result files as one DataFrame, for a user's own analysis."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from effsharp.errors import InputError, needing

if TYPE_CHECKING:
    from effsharp.pipeline.reporting.results import Results

# The library alone has these names too, so what they need is imported when they are called.
_NEED = "Loading results", "install effsharp in place of effsharp-library"


def load_results(path: str | Path = "results/runs", table: str | None = "training") -> pd.DataFrame:
    """The records of one result file, or of all below a folder, beside their runs' settings.

    `table` is `training` or a probe's label; with `None`, there is one row per run. A folder also
    holds the runs of earlier settings and files: `load_experiment` gives the current ones alone.
    """
    with needing(*_NEED):
        from effsharp.experiments.result_file import read_result
        from effsharp.pipeline.reporting.results import Results

    files = sorted(Path(path).rglob("*.json")) if Path(path).is_dir() else [Path(path)]
    if not files:
        raise InputError(f"There is no result file below {path}.")
    read = {str(file): read_result(file) for file in files}
    entries = [
        {
            "problem": r.spec["data"]["name"],
            "method": r.spec["optimizer"]["name"],
            "path": file,
            "spec": r.spec,
        }
        for file, r in read.items()
    ]
    return _frame(Results({str(path): entries}, files=read), str(path), table)


def load_experiment(
    name: str, table: str | None = "training", configfile: str | Path | None = None
) -> pd.DataFrame:
    """Like `load_results`, for the runs that the config now gives this experiment.

    Call it in the workflow's folder. `configfile` is laid over `config.yaml`, as by Snakemake.
    `problem` and `method` hold the config's names.
    """
    with needing(*_NEED):
        from effsharp.experiments.specs.config import read_config
        from effsharp.pipeline.planning.archive import Archive
        from effsharp.pipeline.planning.locator import finished_result, settled_runs
        from effsharp.pipeline.planning.plan import Plan
        from effsharp.pipeline.reporting.results import Results

    runs = settled_runs(Plan(read_config("config.yaml", configfile)), name)
    archive = Archive()
    entries = [run.entry(finished_result(run, archive)) for run in runs]
    return _frame(Results({name: entries}), name, table)


def _frame(results: Results, name: str, table: str | None) -> pd.DataFrame:
    from effsharp.pipeline.reporting.results import MissingRunsError

    if table is None:
        return results.runs(name)
    try:
        return results.records(name, table)
    except MissingRunsError as error:
        known = sorted({label for result in results.files.values() for label in result.records})
        raise InputError(f"{error}. The tables are {', '.join(known)}.") from None
