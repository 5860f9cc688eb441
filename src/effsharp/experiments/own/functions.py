"""A function in a user's file, named as `FILE.py:FUNCTION`."""

import ast
import hashlib
import random
import re
import symtable
import sys
import types
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

from effsharp.errors import InputError
from effsharp.experiments.imports import imported_names, with_imports
from effsharp.experiments.own.paths import existing_file
from effsharp.experiments.specs.validation import unknown


def split(reference: str) -> tuple[Path, str]:
    file, _, name = reference.rpartition(":")
    if not (file.endswith(".py") and name.isidentifier()):
        raise InputError(f"{reference!r} must name a file and a function, as in models.py:make_net")
    return existing_file(file), name


def code_checksum(reference: str) -> str:
    """Of the file and of the modules beside it that it imports. Runs none of them."""
    path, name = split(reference)
    files = with_imports([path], partial(_local_imports, folder=path.parent))
    sources = {file: file.read_bytes() for file in files}
    defined = symtable.symtable(ast.unparse(ast.parse(sources[path])), str(path), "exec")
    names = [s.get_name() for s in defined.get_symbols() if s.is_local()]
    if name not in names and not re.search(rb"import\s*\*", sources[path]):
        raise InputError(f"{path}: {unknown('function', name, names)}")
    digests = (hashlib.sha256(source).digest() for source in sources.values())
    return hashlib.sha256(b"".join(digests)).hexdigest()


def _local_imports(file: Path, folder: Path) -> Iterator[Path]:
    for level, modules in imported_names(file):
        for root in [file.joinpath(*[".."] * level).resolve()] if level else [folder, Path()]:
            for parts in (module.split(".") for module in modules):
                for stem in (root.joinpath(*parts[: n + 1]) for n in range(len(parts))):
                    candidates = stem.with_suffix(".py"), stem / "__init__.py"
                    yield from (found.resolve() for found in candidates if found.is_file())


def load(reference: str) -> Callable[..., Any]:
    path, name = split(reference)
    function = getattr(_module(path.resolve(), path.read_bytes()), name, None)
    if not callable(function):
        raise InputError(f"{path} has no function {name!r}.")
    return function


@cache
def _module(path: Path, source: bytes) -> types.ModuleType:
    import numpy as np
    import torch

    # A name of its own, so that a file called `data.py` or `scripts.py` hides no other module.
    module = types.ModuleType(f"_effsharp_own_{hashlib.sha256(source).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    sys.path[:0] = [str(path.parent), str(Path.cwd())]
    # A `torch.manual_seed(0)` at the top of the file would give every seed the same run.
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    with torch.random.fork_rng(devices=[]):
        exec(compile(source, str(path), "exec"), vars(module))
    random.setstate(python_state)
    np.random.set_state(numpy_state)  # noqa: NPY002
    return module
