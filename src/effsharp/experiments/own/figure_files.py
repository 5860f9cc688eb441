"""What a study's figure and table depend on, beside its runs."""

from collections.abc import Collection, Mapping

from effsharp.errors import InputError
from effsharp.experiments.own.functions import code_checksum
from effsharp.experiments.own.paths import existing_file, file_checksum
from effsharp.experiments.specs.config import Config, Experiment
from effsharp.experiments.specs.figure import (
    COLUMNS,
    CURVE_PANELS,
    PROBES_WITH_PANELS,
    SWEEP_PANELS,
    FigureOptions,
)
from effsharp.experiments.specs.grid import PlannedRun
from effsharp.experiments.specs.sweep import sweep_axes, varied_settings
from effsharp.experiments.specs.validation import unknown


def figure_marks(
    config: Config, planned: Mapping[str, list[PlannedRun]], studies: Collection[str]
) -> dict[str, str]:
    """For each study with options, a text that changes with them and with the files they name."""
    marks = {}
    for name, experiment in config.experiments.items():
        for key in (key for key in ("figure", "table") if getattr(experiment, key) is not None):
            try:
                if name not in studies:
                    raise InputError("only a study of your own takes this key.")
                if key == "figure":
                    marks[name] = _figure_mark(experiment, planned[name])
                else:
                    _require_columns(experiment, planned[name])
            except InputError as error:
                raise InputError(f"experiments.{name}.{key}: {error}") from None
    return marks


def _figure_mark(experiment: Experiment, runs: list[PlannedRun]) -> str:
    options = experiment.figure or FigureOptions()
    for key in options.labels:
        if not any(f"{key}, ".startswith(f"{method}, ") for method in experiment.methods):
            raise InputError(f"labels: {unknown('method', key, experiment.methods)}")
    drawn = (k for run in runs for k, p in run.spec.probes.items() if p.name in PROBES_WITH_PANELS)
    known = {*CURVE_PANELS, *SWEEP_PANELS, *drawn}
    for panel in (name for name in options.panels or () if name not in known):
        raise InputError(f"panels: {unknown('panel', panel, known)}")
    if options.sweep.model_fields_set or {*SWEEP_PANELS} & {*(options.panels or ())}:
        sweep_axes([varied_settings(run.entry()) for run in runs], options.sweep, is_asked=True)
    style = options.style and file_checksum(existing_file(options.style))
    script = options.script and code_checksum(options.script)
    return f"{options.model_dump_json()} {style} {script}"


def _require_columns(experiment: Experiment, runs: list[PlannedRun]) -> None:
    labels = {label for run in runs for label in run.spec.probes}
    for column in (experiment.table and experiment.table.columns) or ():
        label, dot, _ = column.partition(".")
        if dot and label not in labels:
            raise InputError(f"columns: {unknown('probe', label, labels)}")
        if not dot and column not in COLUMNS:
            raise InputError(f"columns: {unknown('column', column, COLUMNS)}")
