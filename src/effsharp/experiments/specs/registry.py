"""Finding a part by name: each is a module, in our package of its kind or in a paper's."""

import importlib
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from effsharp.errors import InputError
from effsharp.experiments.specs.components import Component, Data, Optimizer
from effsharp.experiments.specs.validation import unknown, validate

C = TypeVar("C", bound=Component)
_USUAL_NAMES = {"sgd": "gd", "ngd": "natural_gradient"}
_READERS = {"csv": r"(?i)\.((csv|tsv|txt)(\.gz)?|xlsx|parquet)$", "npz": r"(?i)\.npz$"}


@cache
def available(kind: type[Component]) -> dict[str, str]:
    """The module of each part, by its name. Nothing is imported to find them."""
    root = Path(__file__).parents[2]
    files = [
        *root.glob(f"experiments/{kind.package}/*.py"),
        *root.glob(f"papers/*/{kind.package}/*.py"),
    ]
    return {
        file.stem: ".".join(file.relative_to(root.parent).with_suffix("").parts)
        for file in sorted(files, key=lambda file: file.stem)
        if not file.stem.startswith("_")  # those are the parts' helpers
    }


def parse(kind: type[C], settings: object, where: str, name: str | None = None) -> C:
    """Validate `{name: ..., setting: ...}` as a part of this kind; `name` is the fallback name."""
    schema, values = resolve(kind, settings, where, name)
    return validate(schema, values, where)


def resolve(
    kind: type[C], settings: object, where: str, name: str | None = None
) -> tuple[type[C], dict[str, Any]]:
    """The class of a part and its settings. A user's file may stand in place of a name."""
    if isinstance(settings, str):
        settings = {"name": settings}
    if not isinstance(settings, Mapping):
        raise InputError(f"{where}: expected `key: value` pairs, got {settings!r}.")
    values = dict(settings)
    name = values.pop("name", None) or values.get("function") or name or values.get("path")
    if name is None:
        raise InputError(f"{where}.name: this key is required: {', '.join(available(kind))}.")
    if isinstance(name, str) and re.search(r"\.py(:|$)", name):
        name, values = "factory", {"function": name, **values}
    elif kind is Data and (
        found := [r for r, end in _READERS.items() if re.search(end, str(name))]
    ):
        name, values = found[0], {"path": name, **values}
    elif kind is Optimizer:
        name = _USUAL_NAMES.get(str(name), name)
    if name not in available(kind):
        others = "FILE.py:FUNCTION" + ", FILE.csv, .xlsx, .parquet or .npz" * (kind is Data)
        fault = unknown(kind.__name__.lower(), name, available(kind))
        raise InputError(f"{where}: {fault} Your own is {others}.")
    module = importlib.import_module(available(kind)[str(name)])
    return cast(type[C], module.Settings), values
