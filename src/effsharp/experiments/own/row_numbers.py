"""Columns that only number the rows. As inputs they leak the label of a file sorted by class."""

import re
import unicodedata

import numpy as np

# The names that pandas gives a nameless column on reading it.
_NO_NAME = re.compile(r"|Unnamed: 0(\.\d+)*")
# Those of R and readr, and what people choose.
_IDENTIFIER = re.compile(
    r"X(\.\d+)?|\.\.\.1|Unnamed: \d+|#|.*[a-z]I[dD]"
    r"|(?i:(.*[\s_.-])?id|index|idx|level_0|row[\s_.]?(names?|id|number|num|no)?|no\.?|nr\.?)"
)
# Fewer consecutive values may be chance.
_TELLING_ROWS = 8


def index_columns(names: list[str]) -> list[int]:
    """The leading columns without a name of their own, as pandas and R write an index."""
    named = (i for i, name in enumerate(names) if not _NO_NAME.fullmatch(name))
    return list(range(next(named, len(names))))


def numbers_rows(name: str, values: np.ndarray) -> bool:
    """Whether the values are distinct whole numbers, and consecutive or named like identifiers."""
    if (values % 1).any() or len(np.unique(values)) < len(values):
        return False
    is_consecutive = len(values) >= _TELLING_ROWS and np.ptp(values) == len(values) - 1
    return bool(is_consecutive or _IDENTIFIER.fullmatch(unicodedata.normalize("NFKC", name)))
