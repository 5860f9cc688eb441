"""One HTML page with the claims and everything that is built. It loads nothing from elsewhere."""

import base64
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import jinja2

from effsharp import __version__
from effsharp.errors import InputError
from effsharp.files import write_text
from effsharp.pipeline.planning.build import Build
from effsharp.pipeline.planning.catalogue import Artifact
from effsharp.pipeline.planning.listing import workflow_file
from effsharp.pipeline.reporting.record import provenance, read_record

_MEDIA_TYPES = {"png": "image/png", "csv": "text/csv", "tex": "text/plain"}
_SHOWN = {"figures": ("png",), "tables": ("csv", "tex")}


def write_report(
    build: Build, stale: Collection[str], claims: Mapping[str, Any], output: str
) -> None:
    """`stale` holds the files that a build would make again, and `claims` the page's opening."""
    sections = [key for key in build.catalogue.sections if build.catalogue.artifacts_of(key)]
    contents = [_chapter(build, key, stale) for key in sections]
    if not any(chapter["built"] for chapter in contents):
        raise InputError("Nothing is built here yet. Build first, for example `snakemake quick`.")
    topics = build.catalogue.topics.values()
    template = Path(workflow_file("workflow", "report", "report.html"))
    runs = {path: run for chapter in contents for path, run in chapter["runs"].items()}
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    page = environment.from_string(template.read_text(encoding="utf-8")).render(
        papers=build.plan.listing.papers,
        stale_topics=[t.name for t in topics if t.verdicts in stale and Path(t.verdicts).exists()],
        **claims,
        chapters=contents,
        provenance=provenance(runs.values()),
        version=__version__,
        date=datetime.now(UTC).date(),
    )
    write_text(output, page)


def _chapter(build: Build, target: str, stale: Collection[str]) -> dict[str, Any]:
    artifacts = [a for a in build.catalogue.artifacts.values() if a.section == target]
    captions = build.captions()
    built = [_entry(a, captions, a.file in stale) for a in artifacts if _is_built(a)]
    # A table follows the figure of the same name.
    order = list(dict.fromkeys(entry["name"] for entry in built))
    runs = {path: run for entry in built for path, run in entry["record"].runs.items()}
    return {
        **dict(build.catalogue.sections[target]),
        "target": target,
        "built": sorted(built, key=lambda entry: order.index(entry["name"])),
        "absent": [artifact.stem for artifact in artifacts if not _is_built(artifact)],
        "runs": runs,
        "provenance": provenance(runs.values()),
    }


def _is_built(artifact: Artifact) -> bool:
    files = [artifact.record, *(f"{artifact.stem}.{suffix}" for suffix in _SHOWN[artifact.kind])]
    return all(Path(file).is_file() for file in files)


def _entry(artifact: Artifact, captions: Mapping[str, str], is_stale: bool) -> dict[str, Any]:
    record = read_record(artifact.record)
    return {
        "stem": artifact.stem,
        "name": artifact.name,
        "caption": captions[artifact.name] if artifact.kind == "figures" else "",
        "is_stale": is_stale,
        "record": record,
        "files": {s: _data_url(f"{artifact.stem}.{s}") for s in _SHOWN[artifact.kind]},
        "provenance": provenance(record.runs.values()),
    }


def _data_url(path: str) -> str:
    content = base64.b64encode(Path(path).read_bytes()).decode()
    return f"data:{_MEDIA_TYPES[path.rpartition('.')[2]]};base64,{content}"
