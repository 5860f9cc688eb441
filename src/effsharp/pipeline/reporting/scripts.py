"""Running the script of one figure or table."""

import importlib

import matplotlib.style

from effsharp.errors import InputError
from effsharp.experiments.specs.figure import FigureOptions, TableOptions
from effsharp.pipeline.reporting.results import Manifest, MissingRunsError, Results
from effsharp.pipeline.reporting.tables import Table


def build(
    module: str,
    manifest: Manifest,
    stem: str,
    style_sheet: str | None,
    record: str,
    options: FigureOptions | TableOptions | None = None,
) -> None:
    """Call the module's `build(results)`, and save the `Plot` or `Table` it returns as `stem`.*.

    A study's figure or table is also given its `options`.
    """
    if style_sheet:
        matplotlib.style.use(["default", style_sheet])
    results = Results(manifest)
    try:
        artifact = importlib.import_module(module).build(results, *filter(None, [options]))
    except MissingRunsError as error:
        raise InputError(f"Cannot build {stem}: {error}.") from None
    if isinstance(artifact, Table):
        artifact.note = " ".join(
            filter(None, [artifact.note, results.blow_ups(), results.caveat()])
        )
    artifact.save(stem)
    artifact.record().save(record, results.files)
