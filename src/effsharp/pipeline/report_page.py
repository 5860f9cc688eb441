"""Our report, from the graph of jobs that Snakemake gives a report plugin."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from snakemake.logging import logger

from effsharp.errors import InputError
from effsharp.pipeline import internals
from effsharp.pipeline.planning.build import Build
from effsharp.pipeline.planning.catalogue import record_file


def write(dag: Any, output: str, claims: Callable[[Build], Mapping[str, Any]]) -> None:
    from effsharp.pipeline.reporting.report import write_report

    build = internals.snakefile_global(dag, "BUILD")
    stale = {file for _, files in internals.pending_jobs(dag) for file in files}
    try:
        write_report(build, stale, claims(build), output)
    except (InputError, OSError) as error:
        raise SystemExit(str(error)) from None
    logger.info(f"Wrote {output}.")
    known = {name for _, name in build.catalogue.artifacts}
    if others := sorted({path.stem for path in Path().glob(record_file("*", "*"))} - known):
        logger.warning(
            f"The config lacks {', '.join(others)}, and so does the report. "
            "Is `--configfile` missing?"
        )
