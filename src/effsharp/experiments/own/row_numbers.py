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
# A row that was entered twice makes an identifier no measurement.
_DISTINCT_SHARE = 0.9


def index_columns(names: list[str]) -> list[int]:
    """The leading columns without a name of their own, as pandas and R write an index."""
    named = (i for i, name in enumerate(names) if not _NO_NAME.fullmatch(name))
    return list(range(next(named, len(names))))


def is_identifier(name: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(unicodedata.normalize("NFKC", name)))


def numbers_rows(name: str, values: np.ndarray) -> bool:
    """Whether whole numbers are consecutive, or nearly all distinct and named like identifiers."""
    # The first values settle most columns, without a sort of them all.
    if not is_identifier(name) and len(set(values[:1000].round())) < len(values[:1000]):
        return False
    if (values != values.round()).any():
        return False
    distinct = len(np.unique(values))
    if is_identifier(name):
        return distinct >= _DISTINCT_SHARE * len(values)
    return bool(_TELLING_ROWS <= len(values) == distinct == np.ptp(values) + 1)
