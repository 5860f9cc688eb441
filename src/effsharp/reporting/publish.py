"""Writing the snapshot of figures, tables and claims that the docs show."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from effsharp.files import atomic_writer, write_text

GALLERY = Path("docs/gallery.md")
_ORIGIN = "`snakemake publish` writes this page from the result files."


def publish(captions: Mapping[str, str], tables: Sequence[str]) -> None:
    """`captions` has each figure's caption file. What is not built here keeps its old section."""
    old = _read(GALLERY) if GALLERY.exists() else ""
    sections = dict(re.findall(r"^## (\w+)\n\n(.*?)\s*(?=^## |\Z)", old, re.MULTILINE | re.DOTALL))
    for name, caption in captions.items():
        if (image := Path(f"figures/{name}.png")).exists():
            with atomic_writer(GALLERY.parent / image) as stream:
                stream.write(image.read_bytes())
            sections[name] = f"![{name}]({image})\n\n{_read(Path(caption))}"
    for name in tables:
        if (table := Path(f"paper_tables/{name}.md")).exists():
            sections[name] = _read(table)
    shown = [f"## {name}\n\n{sections[name]}" for name in [*captions, *tables] if name in sections]
    write_text(GALLERY, "\n\n".join([f"# Gallery\n\n{_ORIGIN}", *shown]) + "\n")
    claims = _read(Path("paper_tables/claims.md"))
    write_text(GALLERY.with_name("claims.md"), f"# Claims\n\n{_ORIGIN}\n\n{claims}\n")


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8").strip()
