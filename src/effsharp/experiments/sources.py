"""Which source files a job runs, found by following its import statements."""

import hashlib
import importlib
import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from effsharp.errors import InputError
from effsharp.experiments.imports import imported_names, with_imports
from effsharp.experiments.specs.spec import RunSpec
from effsharp.files import write_text

OUR_PACKAGES = ("effsharp", "scripts")


@cache
def module_file(module: str) -> Path | None:
    """The file of one of our modules. None for other libraries and for a package's `__init__`."""
    package, *inner = module.split(".")
    if package not in OUR_PACKAGES or not inner:
        return None
    path = Path(importlib.import_module(package).__path__[0], *inner).with_suffix(".py")
    return path if path.is_file() else None


def run_modules(spec: RunSpec) -> list[str]:
    """The loop, and the modules that the spec names."""
    return sorted(
        {"effsharp.experiments.loop.training", *(type(p).__module__ for p in spec.parts())}
    )


def source_files(modules: Iterable[str]) -> list[str]:
    """The files of these modules and of all of ours that they import, directly or not."""
    return sorted(set().union(*map(_closure, modules)))


def script_file(module: str) -> str:
    path = module_file(module)
    if path is None:
        raise InputError(f"There is no script {module.replace('.', '/')}.py.")
    return portable(path)


def write_checksums(files: Iterable[str], output: str) -> None:
    lines = (f"{hashlib.sha256(Path(f).read_bytes()).hexdigest()}  {f}\n" for f in files)
    write_text(output, "".join(lines))


def portable(path: Path) -> str:
    """Relative where possible, so that moving the project folder makes nothing stale."""
    return os.path.relpath(path) if path.absolute().is_relative_to(Path.cwd()) else str(path)


@cache
def _closure(module: str) -> set[str]:
    return set(map(_portable, with_imports(filter(None, [module_file(module)]), _our_imports)))


_portable = cache(portable)


@cache
def _our_imports(file: Path) -> set[Path]:
    names = [name for _, bound in imported_names(file) for name in bound]
    modules = [*names, *(name.rpartition(".")[0] for name in names)]
    return set(filter(None, map(module_file, modules)))
