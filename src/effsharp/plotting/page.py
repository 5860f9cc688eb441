"""A page of HTML that needs no other file. All text that enters it is escaped."""

import base64
import html
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from effsharp.files import write_text
from effsharp.plotting.display import as_png, cell

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Every rule is under one class, since a notebook shares its document with the page.
_STYLE = """
.effsharp { font: 16px/1.5 system-ui, sans-serif; color: #1a1a1a; background: white;
  max-width: 54rem; margin: auto; padding: 1rem; overflow-wrap: anywhere }
.effsharp .opening { font-size: 1.1rem; border-left: 4px solid #0072B2; padding-left: 1rem }
.effsharp h2 { font-size: 1.2rem; margin: 2rem 0 .3rem }
.effsharp img { max-width: 100%; height: auto }
.effsharp .table { overflow: auto; max-height: 28rem }
.effsharp table { border-collapse: collapse; font-variant-numeric: tabular-nums }
.effsharp th, .effsharp td { text-align: left; padding: .15rem 1.2rem .15rem 0;
  border-bottom: 1px solid #ddd; white-space: pre }
.effsharp .bar { display: inline-block; height: .8em; background: #0072B2 }
"""


@dataclass(repr=False)
class Page:
    """What a notebook shows, and `save` writes. Printed, it gives its opening sentences."""

    title: str
    opening: Sequence[str]
    _blocks: list[str] = field(default_factory=list)

    def save(self, path: str | Path) -> None:
        """Write it as one HTML file."""
        write_text(
            path,
            '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
            '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
            f"<title>{html.escape(self.title)}</title>\n</head>\n"
            f"<body>\n{self._repr_html_()}\n</body>\n</html>\n",
        )

    def __repr__(self) -> str:
        return "\n".join(self.opening)

    def _repr_html_(self) -> str:
        opening = f'<p class="opening">{html.escape(" ".join(self.opening))}</p>'
        body = "\n".join([_tag("h1", self.title), opening, *self._blocks])
        # The other classes keep a notebook from reading dollars as mathematics.
        classes = "effsharp tex2jax_ignore mathjax_ignore"
        return f'<style>{_STYLE}</style>\n<div class="{classes}">\n{body}\n</div>'

    def add_section(self, heading: str, text: str) -> None:
        self._blocks += _tag("h2", heading), _tag("p", text)

    def add_list(self, heading: str, items: Iterable[str]) -> None:
        self._blocks += _tag("h2", heading), f"<ul>{''.join(_tag('li', i) for i in items)}</ul>"

    def add_figure(self, figure: "Figure", description: str) -> None:
        data = base64.b64encode(as_png(figure, dpi=160)).decode()
        width = round(96 * figure.get_figwidth())
        source = f'src="data:image/png;base64,{data}"'
        self._blocks.append(f'<img alt="{html.escape(description)}" width="{width}" {source}>')

    def add_table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        self._add_rows(header, ("".join(_tag("td", cell(value)) for value in row) for row in rows))

    def add_shares(self, shares: Mapping[str, float]) -> None:
        """As a table with bars, so that the names can be read in any script, and searched."""
        bar = '<td><span class="bar" style="width: {:.2f}rem"></span></td>'
        rows = (
            _tag("td", name) + _tag("td", f"{share:.1%}") + bar.format(16 * share)
            for name, share in sorted(shares.items(), key=lambda item: -item[1])
        )
        self._add_rows(("layer", "share", ""), rows)

    def _add_rows(self, header: Sequence[str], rows: Iterable[str]) -> None:
        lines = ("".join(_tag("th", name) for name in header), *rows)
        body = "\n".join(f"<tr>{line}</tr>" for line in lines)
        self._blocks.append(f'<div class="table"><table>\n{body}\n</table></div>')


def _tag(name: str, text: str) -> str:
    return f"<{name}>{html.escape(text)}</{name}>"
