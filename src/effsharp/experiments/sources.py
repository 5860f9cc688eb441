"""Which source files a job runs, found by following its import statements."""

import ast
import hashlib
import importlib
import os
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from effsharp.experiments.spec import RunSpec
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
    return sorted({"effsharp.experiments.training", *(type(p).__module__ for p in spec.parts())})


def source_files(modules: Iterable[str]) -> list[str]:
    """The files of these modules and of all of ours that they import, directly or not."""
    found: set[Path] = set()
    pending = list(modules)
    while pending:
        path = module_file(pending.pop())
        if path is not None and path not in found:
            found.add(path)
            pending += _imported_modules(path)
    return sorted(map(portable, found))


def write_checksums(files: Iterable[str], output: str) -> None:
    lines = (f"{hashlib.sha256(Path(f).read_bytes()).hexdigest()}  {f}\n" for f in files)
    write_text(output, "".join(lines))


def portable(path: Path) -> str:
    """Relative where possible, so that moving the project folder makes nothing stale."""
    return os.path.relpath(path) if path.absolute().is_relative_to(Path.cwd()) else str(path)


@cache
def _imported_modules(path: Path) -> list[str]:
    return list(_imports(ast.parse(path.read_bytes(), str(path)).body))


def _imports(statements: Iterable[ast.AST]) -> Iterator[str]:
    for node in statements:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
            children = ast.iter_child_nodes(node)
            yield from _imports(child for child in children if not isinstance(child, ast.expr))
