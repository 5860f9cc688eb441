"""Running the script of one figure or table."""

import importlib

import matplotlib.style

from effsharp.errors import InputError
from effsharp.reporting.results import Manifest, MissingRunsError, Results
from effsharp.reporting.tables import Table


def build(
    module: str,
    manifest: Manifest,
    stem: str,
    style_sheet: str | None,
    record: str,
) -> None:
    """Call the module's `build(results)`, and save the `Plot` or `Table` it returns as `stem`.*."""
    if style_sheet:
        matplotlib.style.use(["default", style_sheet])
    results = Results(manifest)
    try:
        artifact = importlib.import_module(module).build(results)
    except MissingRunsError as error:
        raise InputError(f"Cannot build {stem}: {error}.") from None
    if isinstance(artifact, Table):
        artifact.note = " ".join(
            filter(None, [artifact.note, results.blow_ups(), results.caveat()])
        )
    artifact.save(stem)
    artifact.record().save(record, results.files)
