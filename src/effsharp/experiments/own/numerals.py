"""Numbers as spreadsheets write them, with either decimal mark and with grouped digits."""

import math
import re
from typing import Literal

Mark = Literal[".", ","]
OTHER: dict[Mark, Mark] = {".": ",", ",": "."}
_SEPARATORS = " \u00a0\u202f'\u2019"


def _pattern(mark: Mark) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}([{OTHER[mark]}{_SEPARATORS}])\d{{3}}(?:\1\d{{3}})*"
    digits = rf"(?:{grouped}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+"
    return re.compile(rf"[-+−]?(?:{digits})(?:[eE][-+]?\d+)?", re.ASCII)


_PATTERNS = {mark: _pattern(mark) for mark in OTHER}
_TO_PYTHON = {
    mark: str.maketrans({mark: ".", "−": "-", **dict.fromkeys(other + _SEPARATORS)})
    for mark, other in OTHER.items()
}


def parse(cell: str, mark: Mark) -> float | None:
    """The finite number that `cell` spells with this decimal mark, if it spells one."""
    if not _PATTERNS[mark].fullmatch(cell):
        return None
    value = float(cell.translate(_TO_PYTHON[mark]))
    return value if math.isfinite(value) else None


def is_number(cell: str) -> bool:
    return any(parse(cell, mark) is not None for mark in OTHER)
