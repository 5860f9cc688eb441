"""A user's examples as checked arrays, before any is a tensor."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from effsharp.errors import InputError
from effsharp.experiments.specs.validation import unknown

MAX_CLASSES = 10_000
_SPREADSHEET_ERRORS = {"#n/a", "#value!", "#div/0!", "#ref!", "#name?", "#num!", "#null!"}
MISSING = frozenset(["", "na", "n/a", "nan", "null", "?"]) | _SPREADSHEET_ERRORS


@dataclass(frozen=True)
class Arrays:
    x: np.ndarray
    y: np.ndarray
    """Class numbers from 0 as integers, or numeric targets as floats."""
    source: str
    """The file, and what reading it involved."""
    test: tuple[np.ndarray, np.ndarray] | None = None
    classes: Sequence[str] = ()
    """Their names, if each example has a label."""
    left_out: Sequence[str] = ()
    """The names of the columns that were left out unasked."""

    @property
    def are_tokens(self) -> bool:
        return self.y.ndim > 1 and self.y.dtype.kind == "i"

    def of_classes(self, names: Sequence[str]) -> "Arrays":
        """Only their examples, with the classes numbered in this order."""
        for name in names:
            if name not in self.classes:
                raise InputError(f"keep_classes: {unknown('class', name, self.classes)}")
        numbers = np.full(len(self.classes), -1)
        numbers[[self.classes.index(name) for name in names]] = range(len(names))

        def kept(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            if not (rows := numbers[y] >= 0).any():
                raise InputError(f"keep_classes leaves a set of {self.source} empty.")
            return x[rows], numbers[y[rows]]

        x, y = kept(self.x, self.y)
        source = f"{self.source}, of which {len(x)} examples of {describe_classes(names)}"
        return replace(self, x=x, y=y, source=source, test=self.test and kept(*self.test))


def number_labels(
    labels: Sequence[str | float], place: Callable[[int], str]
) -> tuple[np.ndarray, list[str]]:
    """Each label's position among the sorted distinct ones, and their names.

    `place` says where in the file the label of an example stands.
    """
    tidy = {label: _tidied(label) for label in set(labels)}
    cleaned = np.array([tidy[label] for label in labels], dtype=object)
    distinct, first, numbers = np.unique(cleaned, return_index=True, return_inverse=True)
    spellings: dict[str, str] = {}
    for label, index in zip(distinct, first, strict=True):
        if not isinstance(label, str):
            if not float(label).is_integer():
                raise InputError(
                    f"{place(index)}: {label} is no class label. For a numeric target, use "
                    "`loss: mse`."
                )
        elif label.casefold() in MISSING:
            hint = " If that is a real label, spell it otherwise." * bool(label)
            raise InputError(f"{place(index)}: the label is missing ({label!r}).{hint}")
        elif (other := spellings.setdefault(label.casefold().rstrip("."), label)) != label:
            raise InputError(
                f"{place(index)}: {label!r} differs from the label {other!r} only in letter "
                "case or a full stop. Spell them alike, or give them different names."
            )
    if not 2 <= len(distinct) <= MAX_CLASSES:
        raise InputError(
            f"{place(0)}: this column needs 2 to {MAX_CLASSES:,} distinct labels, and has "
            f"{len(distinct):,}."
        )
    return numbers.astype(np.int64), [n if isinstance(n, str) else f"{n:.0f}" for n in distinct]


def _tidied(label: str | float) -> str | float:
    """Texts that differ only in spacing, or in how Unicode spells a letter, are one label."""
    if isinstance(label, str):
        return " ".join(unicodedata.normalize("NFKC", label).split())
    return label


def describe_classes(names: Sequence[str], shown: int = 10) -> str:
    return f"{len(names)} classes ({', '.join(names[:shown])}{', …' * (len(names) > shown)})"
