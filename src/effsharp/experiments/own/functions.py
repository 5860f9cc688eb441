"""A function in a user's file, named as `FILE.py:FUNCTION`."""

import ast
import hashlib
import random
import re
import symtable
import sys
import types
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any

from effsharp.errors import InputError
from effsharp.experiments.own.helpers import own_modules, with_helpers
from effsharp.experiments.own.paths import existing_file
from effsharp.experiments.specs.validation import unknown


def split(reference: str) -> tuple[Path, str]:
    file, _, name = reference.rpartition(":")
    if not (file.endswith(".py") and name.isidentifier()):
        raise InputError(f"{reference!r} must name a file and a function, as in models.py:make_net")
    return existing_file(file), name


def code_checksum(reference: str) -> str:
    """Of the file and of the user's modules that it imports. Runs none of them."""
    path, name = split(reference)
    sources = {file: file.read_bytes() for file in with_helpers(path)}
    defined = symtable.symtable(ast.unparse(ast.parse(sources[path])), str(path), "exec")
    names = [s.get_name() for s in defined.get_symbols() if s.is_local()]
    if name not in names and not re.search(rb"import\s*\*", sources[path]):
        raise InputError(f"{path}: {unknown('function', name, names)}")
    digests = (hashlib.sha256(source).digest() for source in sources.values())
    return hashlib.sha256(b"".join(digests)).hexdigest()


def load(reference: str, tracked: Iterable[str] | None = None) -> Callable[..., Any]:
    """If other `tracked` files are given, each helper that it loads must be known."""
    path, name = split(reference)
    module, loaded = _module(path.resolve(), path.read_bytes())
    if tracked is not None:
        known = {file.resolve() for file in (*with_helpers(path), *map(existing_file, tracked))}
        for file in sorted(loaded - known):
            raise InputError(
                f"{path} loads {file} in a way that cannot be followed, so an edit would leave "
                "old results in use. Import it plainly, or list it under `depends_on`."
            )
    function = getattr(module, name, None)
    if not callable(function):
        raise InputError(f"{path} has no function {name!r}.")
    return function


@cache
def _module(path: Path, source: bytes) -> tuple[types.ModuleType, set[Path]]:
    import numpy as np
    import torch

    # A name of its own, so that a file called `data.py` or `scripts.py` hides no other module.
    module = types.ModuleType(f"_effsharp_own_{hashlib.sha256(source).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    sys.path[:0] = folders = [str(path.parent), str(Path.cwd())]
    modules_before, paths_before = set(sys.modules), set(sys.path)
    # A `torch.manual_seed(0)` at the top of the file would give every seed the same run.
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    with torch.random.fork_rng(devices=[]):
        exec(compile(source, str(path), "exec"), vars(module))
    random.setstate(python_state)
    np.random.set_state(numpy_state)  # noqa: NPY002
    folders += map(str, set(sys.path) - paths_before)
    loaded = own_modules(sys.modules.keys() - modules_before, [Path(f).resolve() for f in folders])
    return module, set(loaded)
