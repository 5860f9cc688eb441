"""Finding a part by name: the modules of a package are its registry."""

import importlib
import pkgutil
from collections.abc import Mapping
from functools import cache
from typing import TypeVar, cast

from effsharp.errors import InputError
from effsharp.experiments.components import Component
from effsharp.experiments.validation import unknown, validate

C = TypeVar("C", bound=Component)


@cache
def available(kind: type[Component]) -> tuple[str, ...]:
    package = importlib.import_module(f"effsharp.experiments.{kind.package}")
    return tuple(module.name for module in pkgutil.iter_modules(package.__path__))


def parse(kind: type[C], settings: object, where: str, name: str | None = None) -> C:
    """Validate `{name: ..., setting: ...}` as a part of this kind; `name` is the fallback name."""
    if not isinstance(settings, Mapping):
        raise InputError(f"{where}: expected `key: value` pairs, got {settings!r}.")
    values = dict(settings)
    name = values.pop("name", name)
    if name is None:
        raise InputError(f"{where}.name: this key is required: {', '.join(available(kind))}.")
    if name not in available(kind):
        raise InputError(f"{where}: {unknown(kind.__name__.lower(), name, available(kind))}")
    module = importlib.import_module(f"effsharp.experiments.{kind.package}.{name}")
    return cast(C, validate(module.Settings, values, where))
