"""The examples of an `.npz` file. Nothing in it is unpickled."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from effsharp.errors import InputError
from effsharp.experiments.own.arrays import Arrays, describe_classes, number_labels

_TRAINING_KEYS = [("x", "y"), ("x_train", "y_train")]
_TEST_KEYS = ("x_test", "y_test")


def read_archive(path: Path, classes: bool, max_bytes: int) -> Arrays:
    names, arrays = _members(path, max_bytes)
    for name, array in zip(names, arrays, strict=True):
        if not array.ndim or not array.size:
            raise InputError(f"{path}, array {name!r}: it holds no examples.")
    xs = [_numbers(path, name, x) for name, x in zip(names[::2], arrays[::2], strict=True)]
    y_names, ys = names[1::2], arrays[1::2]
    for x, name, y in zip(xs, y_names, ys, strict=True):
        if len(x) != len(y):
            raise InputError(f"{path}, array {name!r}: it has {len(y)} rows for {len(x)} inputs.")
    if xs[0].shape[1:] != xs[-1].shape[1:] or ys[0].shape[1:] != ys[-1].shape[1:]:
        raise InputError(f"{path}: the test examples have another shape than the training ones.")
    notes = [f"{len(xs[0])} examples of shape {'×'.join(map(str, xs[0].shape[1:]))}"]
    labels: list[str] = []
    are_integers = all(array.dtype.kind in "iu" for array in (*xs, *ys))
    if classes and are_integers and xs[0].shape == ys[0].shape and ys[0].size > len(ys[0]):
        xs, ys = ([array.astype(np.int64) for array in side] for side in (xs, ys))
        notes.append("a target for each token")
    elif classes:
        ys, labels = _classes(path, y_names, ys)
        notes.append(describe_classes(labels))
    else:
        ys = [_numbers(path, *named).astype(float) for named in zip(y_names, ys, strict=True)]
    test = (xs[1], ys[1]) if len(xs) > 1 else None
    return Arrays(xs[0], ys[0], f"{path.name}: {', '.join(notes)}", test, labels)


def _members(path: Path, max_bytes: int) -> tuple[list[str], list[np.ndarray]]:
    """Inputs and targets in turn: of the training set and, if there is one, of the test set."""
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size <= max_bytes:
            with np.load(path, allow_pickle=False) as members:
                names = _names(path, members.files)
                return names, [np.asarray(members[name]) for name in names]
    except InputError:
        raise
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"Cannot read {path}: {error}. Write it with numpy.savez, from arrays of numbers or "
            "strings: Python objects are never unpickled."
        ) from None
    raise InputError(
        f"{path} unpacks to {size / 1e6:,.0f} MB, and the limit is {max_bytes / 1e6:,.0f} MB."
    )


def _names(path: Path, present: list[str]) -> list[str]:
    spelt = {name.strip().casefold(): name for name in present}
    layouts = [
        [spelt[key] for key in (*train, *_TEST_KEYS) if key in spelt]
        for train in _TRAINING_KEYS
        if all(key in spelt for key in train)
    ]
    if len(layouts) != 1 or len(layouts[0]) % 2 or len(spelt) < len(present):
        raise InputError(
            f"{path} has the arrays {', '.join(present) or 'none'}. It needs either x and y or "
            "x_train and y_train, and may have x_test and y_test."
        )
    return layouts[0]


def _numbers(path: Path, name: str, array: np.ndarray) -> np.ndarray:
    if array.dtype.kind not in "biuf":
        raise InputError(f"{path}, array {name!r}: it holds {array.dtype}, not real numbers.")
    if not (finite := np.isfinite(array)).all():
        index = ", ".join(map(str, np.argwhere(~finite)[0]))
        raise InputError(f"{path}, {name}[{index}]: the value is missing or not finite.")
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    return array[:, None] if array.ndim == 1 else array


def _classes(
    path: Path, names: list[str], arrays: list[np.ndarray]
) -> tuple[list[np.ndarray], list[str]]:
    count = len(arrays[0])
    if arrays[0].size != count:
        raise InputError(
            f"{path}, array {names[0]!r}: give one label per example, not a vector. Tokens are "
            "integers, with inputs and targets of one shape."
        )
    joined = np.concatenate([array.ravel() for array in arrays])
    if joined.dtype.kind in "US":
        labels = joined.astype(str).tolist()
    else:
        checked = [_numbers(path, *named) for named in zip(names, arrays, strict=True)]
        labels = np.concatenate(checked).ravel().tolist()

    def place(index: int) -> str:
        return f"{path}, " + (
            f"{names[0]}[{index}]" if index < count else f"{names[1]}[{index - count}]"
        )

    numbers, classes = number_labels(labels, place)
    return np.split(numbers, [count]), classes
