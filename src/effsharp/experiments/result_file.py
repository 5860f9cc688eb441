"""The format of a result file."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError, field_validator

from effsharp.errors import InputError
from effsharp.files import write_text

FORMAT_VERSION = 1
RUNS_FOLDER = "results/runs"
WEIGHTS_FOLDER = "results/weights"
ARCHIVE_FOLDER = "results/archive"
Columns = dict[str, list[Any]]


class Result(BaseModel):
    format_version: int = FORMAT_VERSION
    spec: dict[str, Any]
    status: Literal["finished", "diverged"]
    params: int
    records: dict[str, Columns]
    cpu_seconds: dict[str, float]
    wall_seconds: dict[str, float]
    provenance: dict[str, Any]

    @field_validator("spec")
    @classmethod
    def _names_its_parts(cls, spec: dict[str, Any]) -> dict[str, Any]:
        parts = (spec.get(key) for key in ("data", "model", "optimizer", "probes"))
        if not all(isinstance(part, dict) for part in parts) or not {"loss", "steps"} <= set(spec):
            raise ValueError("a part is missing")
        if spec["optimizer"].get("name") == "kfac":  # the first files are older than this setting
            spec["optimizer"].setdefault("bounded", False)
        return spec

    @field_validator("records")
    @classmethod
    def _tables_are_whole(cls, records: dict[str, Columns]) -> dict[str, Columns]:
        ragged = any(len(set(map(len, table.values()))) > 1 for table in records.values())
        if ragged or not {"step", "loss"} <= set(records.get("training", ())):
            raise ValueError("a table is cut short")
        return records


def as_columns(rows: Sequence[Mapping[str, Any]]) -> Columns:
    """Tidy rows by column. JSON has no NaN or infinity, so those and absent cells become null."""

    def cell(value: Any) -> Any:
        return None if isinstance(value, float) and not math.isfinite(value) else value

    names = dict.fromkeys(name for row in rows for name in row)
    return {name: [cell(row.get(name)) for row in rows] for name in names}


def write_result(result: Result, path: str | Path) -> None:
    write_text(path, json.dumps(dict(result), allow_nan=False) + "\n")


def read_result(path: str | Path) -> Result:
    remedy = "Delete it, and the next run rebuilds it."
    try:
        content = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read the result file {path}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"The result file {path} is corrupt ({error}). {remedy}") from None
    found = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(found, int):
        raise InputError(f"{path} is not a result file: it has no format version.")
    if found > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {found}, and this effsharp reads up to {FORMAT_VERSION}. "
            "Upgrade effsharp."
        )
    try:
        return Result.model_validate(content)
    except ValidationError as error:
        fields = ", ".join(".".join(map(str, fault["loc"])) for fault in error.errors())
        raise InputError(f"The result file {path} is corrupt (in {fields}). {remedy}") from None
