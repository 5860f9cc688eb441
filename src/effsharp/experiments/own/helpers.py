"""The user's own modules that a file imports, whose edits must rerun what it has computed."""

import ast
import itertools
import sys
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path

from effsharp.experiments.imports import imported_names, with_imports
from effsharp.experiments.sources import OUR_PACKAGES

_INSTALLED = {"site-packages", "dist-packages"}


def with_helpers(path: Path) -> list[Path]:
    """The file, and all that it leads to. Runs none of them."""
    roots, files = [path.parent, Path()], list[Path]()
    while (found := with_imports([path], partial(_imports, roots=roots))) != files:
        files = found
        roots = list(dict.fromkeys([*roots, *(r for file in files for r in _added_roots(file))]))
    return files


def own_modules(names: Collection[str], folders: Collection[Path]) -> Iterator[Path]:
    """The files of those loaded modules that lie in `folders`, and belong to no library."""
    libraries = [Path(prefix).resolve() / "lib" for prefix in (sys.prefix, sys.base_prefix)]
    for name in names:
        file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
        if isinstance(file, str) and name.partition(".")[0] not in OUR_PACKAGES:
            path = Path(file).resolve()
            is_library = _INSTALLED & {*path.parts} or any(map(path.is_relative_to, libraries))
            if not is_library and path.is_file() and any(map(path.is_relative_to, folders)):
                yield path


def _imports(file: Path, roots: list[Path]) -> Iterator[Path]:
    for level, modules in imported_names(file):
        for root in [file.joinpath(*[".."] * level).resolve()] if level else roots:
            for parts in (module.split(".") for module in modules):
                for stem in (root.joinpath(*parts[: n + 1]) for n in range(len(parts))):
                    candidates = stem.with_suffix(".py"), stem / "__init__.py"
                    yield from (found.resolve() for found in candidates if found.is_file())


def _added_roots(file: Path) -> Iterator[Path]:
    """Every folder that its texts could spell, if it changes where Python looks for modules."""
    source = file.read_bytes()
    if b"sys.path" not in source and b"addsitedir" not in source:
        return
    nodes = [n for n in ast.walk(ast.parse(source)) if isinstance(n, ast.Constant)]
    nodes.sort(key=lambda node: (node.lineno, node.col_offset))
    texts = [n.value for n in nodes if isinstance(n.value, str) and _may_be_path(n.value)]
    tails = [Path(*texts[i : i + n]) for n in range(4) for i in range(len(texts) - n + 1)]
    tails += (Path(text.lstrip("/")) for text in texts)  # as in f"{here}/lib"
    bases = *file.resolve().parents[:3], Path.cwd()
    for base, tail in itertools.product(bases, dict.fromkeys(tails)):
        if (folder := base / tail).is_dir() and not _INSTALLED & {*folder.parts}:
            yield folder.resolve()


def _may_be_path(text: str) -> bool:
    return text.isprintable() and len(text.encode()) < 200
