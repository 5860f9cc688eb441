"""What is known of a figure or table once it is built: its text, and the runs behind it."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from pydantic import BaseModel, ValidationError

from effsharp.errors import InputError
from effsharp.experiments.result_file import Result
from effsharp.files import write_text


class RunRecord(BaseModel):
    cpu_seconds: float
    data: str
    device: str
    software: str
    commit: str
    time: str

    @classmethod
    def of(cls, result: Result) -> "RunRecord":
        origin = result.provenance
        return cls(
            cpu_seconds=sum(result.cpu_seconds.values()),
            data=origin["data_source"],
            device=origin["device"],
            software=", ".join(f"{name} {v}" for name, v in origin["versions"].items() if v),
            commit=origin["commit"] or "",
            time=origin["time"],
        )


class Record(BaseModel):
    title: str
    note: str
    headings: list[str] = []
    rows: list[list[str]] = []
    runs: dict[str, RunRecord] = {}
    """By result file."""

    def save(self, path: str, results: Mapping[str, Result]) -> None:
        runs = {name: RunRecord.of(result) for name, result in results.items()}
        write_text(path, self.model_copy(update={"runs": runs}).model_dump_json() + "\n")


def read_record(path: str) -> Record:
    try:
        return Record.model_validate_json(Path(path).read_bytes())
    except ValidationError:
        raise InputError(f"{path} is corrupt. Delete it with its figure or table.") from None


def provenance(runs: Iterable[RunRecord]) -> dict[str, str]:
    """Sums and distinct values over these runs, by heading."""
    if not (listed := list(runs)):
        return {}
    seconds = sum(run.cpu_seconds for run in listed)
    days = sorted({run.time[:10] for run in listed})
    found = {
        "Runs": f"{len(listed):,}",
        "CPU time": f"{seconds / 60:.1f} min" if seconds > 120 else f"{seconds:.1f} s",
        "Date": " to ".join(dict.fromkeys([days[0], days[-1]])),
    }
    for field in ("data", "device", "software", "commit"):
        values = sorted({getattr(run, field) for run in listed} - {""})
        if values:
            found[field.capitalize()] = "; ".join(values)
    return found
