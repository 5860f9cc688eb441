"""One HTML page with the claims and everything that is built. It loads nothing from elsewhere."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import jinja2

from effsharp import __version__
from effsharp.errors import InputError
from effsharp.files import write_text
from effsharp.reporting.claims_table import read_verdicts
from effsharp.reporting.record import provenance, read_record
from effsharp.reporting.verdicts import RULE

_MEDIA_TYPES = {"png": "image/png", "csv": "text/csv", "tex": "text/plain"}


@dataclass(frozen=True)
class Entry:
    stem: str
    record: str
    caption: str
    is_stale: bool

    @property
    def suffixes(self) -> tuple[str, ...]:
        return ("png",) if self.stem.startswith("figures/") else ("csv", "tex")

    def is_built(self) -> bool:
        files = [self.record, *(f"{self.stem}.{suffix}" for suffix in self.suffixes)]
        return all(Path(file).is_file() for file in files)


@dataclass(frozen=True)
class Chapter:
    target: str
    title: str
    short_title: str
    entries: list[Entry]


def write_report(
    template: Path,
    chapters: Sequence[Chapter],
    claims_file: str,
    stale_verdicts: Sequence[str],
    output: str,
) -> None:
    contents = [_chapter(chapter) for chapter in chapters if chapter.entries]
    if not any(chapter["built"] for chapter in contents):
        raise InputError("Nothing is built here yet. Build first, for example `snakemake quick`.")
    claims = read_verdicts(claims_file).to_dict("records") if Path(claims_file).exists() else []
    runs = {path: run for chapter in contents for path, run in chapter["runs"].items()}
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    page = environment.from_string(template.read_text(encoding="utf-8")).render(
        claims=claims,
        stale_topics=[Path(file).stem for file in stale_verdicts if Path(file).exists()],
        rule=RULE,
        chapters=contents,
        provenance=provenance(runs.values()),
        version=__version__,
        date=datetime.now(UTC).date(),
    )
    write_text(output, page)


def _chapter(chapter: Chapter) -> dict[str, Any]:
    built = [_entry(entry) for entry in chapter.entries if entry.is_built()]
    # A table follows the figure of the same name.
    order = list(dict.fromkeys(entry["name"] for entry in built))
    runs = {path: run for entry in built for path, run in entry["record"].runs.items()}
    return {
        **vars(chapter),
        "built": sorted(built, key=lambda entry: order.index(entry["name"])),
        "absent": [entry.stem for entry in chapter.entries if not entry.is_built()],
        "runs": runs,
        "provenance": provenance(runs.values()),
    }


def _entry(entry: Entry) -> dict[str, Any]:
    record = read_record(entry.record)
    return {
        **vars(entry),
        "name": Path(entry.stem).name,
        "record": record,
        "files": {suffix: _data_url(f"{entry.stem}.{suffix}") for suffix in entry.suffixes},
        "provenance": provenance(record.runs.values()),
    }


def _data_url(path: str) -> str:
    content = base64.b64encode(Path(path).read_bytes()).decode()
    return f"data:{_MEDIA_TYPES[path.rpartition('.')[2]]};base64,{content}"
