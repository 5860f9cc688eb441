"""Writing the snapshot of figures, tables and claims that the docs show."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from effsharp.files import atomic_writer, write_text

_ORIGIN = "`snakemake publish` writes this page from the result files."


def publish(captions: Mapping[str, str], tables: Sequence[str], claims: str, docs: str) -> None:
    """`captions` maps each figure's PNG to its caption file; tables and claims are Markdown."""
    sections = [f"# Gallery\n\n{_ORIGIN}", "## Figures"]
    for figure, caption in captions.items():
        image = Path(figure)
        with atomic_writer(Path(docs, "figures", image.name)) as stream:
            stream.write(image.read_bytes())
        picture = f"![{image.stem}](figures/{image.name})"
        sections += [f"### {image.stem}", picture, _read(caption)]
    sections.append("## Tables")
    for table in tables:
        sections += [f"### {Path(table).stem}", _read(table)]
    write_text(Path(docs, "gallery.md"), "\n\n".join(sections) + "\n")
    method = "[How the paper is rebuilt](paper.md) gives the method."
    write_text(Path(docs, "claims.md"), f"# Claims\n\n{_ORIGIN} {method}\n\n{_read(claims)}\n")


def _read(path: str) -> str:
    return Path(path).read_text(encoding="utf-8").strip()
