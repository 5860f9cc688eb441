"""Writing the snapshot of figures, tables, claims and findings that the docs show."""

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from effsharp.files import atomic_writer, write_text
from effsharp.reporting.findings import render
from effsharp.reporting.results import MissingRunsError

GALLERY, README = Path("docs/gallery.md"), Path("README.md")
_ORIGIN = "`snakemake publish` writes this page from the result files."


def publish(captions: Mapping[str, str], tables: Sequence[str], templates: str) -> None:
    """`captions` has each figure's caption. What is not built here keeps its old text."""
    _write_gallery(captions, tables)
    claims = _read(Path("paper_tables/claims.md"))
    write_text(GALLERY.with_name("claims.md"), f"# Claims\n\n{_ORIGIN}\n\n{claims}\n")
    try:
        findings, headlines = (
            render(Path(templates, f"{name}.md")) for name in ("findings", "headlines")
        )
    except MissingRunsError as error:
        logging.getLogger("effsharp").warning("The findings are left as they are: %s.", error)
        return
    write_text(GALLERY.with_name("findings.md"), findings)
    if README.exists():
        marked = re.compile(r"(?<=<!-- findings -->\n).*(?=<!-- /findings -->)", re.DOTALL)
        write_text(README, marked.sub(lambda _: headlines, _read(README)) + "\n")


def _write_gallery(captions: Mapping[str, str], tables: Sequence[str]) -> None:
    old = _read(GALLERY) if GALLERY.exists() else ""
    sections = dict(re.findall(r"^## (\w+)\n\n(.*?)\s*(?=^## |\Z)", old, re.MULTILINE | re.DOTALL))
    names = dict.fromkeys([*captions, *tables])
    for name in names:
        parts = []
        image, table = Path(f"figures/{name}.png"), Path(f"paper_tables/{name}.md")
        if name in captions and image.exists():
            with atomic_writer(GALLERY.parent / image) as stream:
                stream.write(image.read_bytes())
            parts += [f"![{name}]({image})", captions[name]]
        if name in tables and table.exists():
            parts.append(_read(table))
        if parts:
            sections[name] = "\n\n".join(parts)
    shown = [f"## {name}\n\n{sections[name]}" for name in names if name in sections]
    write_text(GALLERY, "\n\n".join([f"# Gallery\n\n{_ORIGIN}", *shown]) + "\n")


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8").strip()
