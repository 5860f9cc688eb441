"""Following import statements without running them, in our own code and in users'."""

import ast
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from effsharp.errors import InputError


def imported_names(file: Path) -> Iterator[tuple[int, list[str]]]:
    """For each import statement, its number of leading dots and the dotted names that it binds."""
    try:
        nodes: list[ast.AST] = [ast.parse(file.read_bytes(), str(file))]
    except SyntaxError as error:
        raise InputError(f"{file}, line {error.lineno}: {error.msg}.") from None
    for node in nodes:
        if isinstance(node, ast.Import):
            yield 0, [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            yield node.level, [f"{node.module or ''}.{a.name}".lstrip(".") for a in node.names]
        else:  # no expression holds a statement, and most nodes are expressions
            nodes += (n for n in ast.iter_child_nodes(node) if not isinstance(n, ast.expr))


def with_imports(files: Iterable[Path], imported: Callable[[Path], Iterable[Path]]) -> list[Path]:
    """These files and all that they lead to. The order enters the hashes of users' runs."""
    found, pending = {}, list(files)
    while pending:
        if (file := pending.pop()) not in found:
            found[file] = True
            pending += imported(file)
    return list(found)
