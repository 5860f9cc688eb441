"""The folder that a workflow runs in. The Snakefiles of such folders import this module."""

import os
from pathlib import Path

from effsharp.errors import InputError
from effsharp.files import atomic_writer
from effsharp.pipeline.planning.listing import workflow_root

_COPIED = (
    "config.yaml",
    "profiles",
    "examples/catapult.yaml",
    "examples/characters",
    "examples/cohen.yaml",
    "examples/wine",
)
_SNAKEFILE = """\
# The rules come from the installed effsharp, and the settings from config.yaml in this folder.

from effsharp.pipeline.layout import workflow_root


include: str(workflow_root() / "Snakefile")


rule default:
    input:
        rules.all.input,
"""


def config_at_hand() -> Path:
    """This folder's config or, if it has none, the one that ships."""
    own = Path("config.yaml")
    return own if own.exists() else workflow_root() / own


def require_writable(*folders: str) -> None:
    """Each must take new files or, if it does not exist yet, the working folder must."""
    for folder in (Path(name) if Path(name).exists() else Path() for name in folders):
        if not os.access(folder, os.W_OK):
            raise SystemExit(
                f"Cannot write in {folder.absolute()}. Make it writable, or work in a copy or in "
                "a folder from `effsharp init DIR`."
            )


def initialise(folder: Path) -> None:
    """Write what a user edits, and a Snakefile that includes the rest. Replaces no file."""
    root = workflow_root()
    files = {Path("Snakefile"): _SNAKEFILE.encode()}
    for name in _COPIED:
        for path in (root / name, *sorted((root / name).rglob("*"))):
            if path.is_file() and "__pycache__" not in path.parts:
                files[path.relative_to(root)] = path.read_bytes()
    new = {folder / name: content for name, content in files.items()}
    different = [str(p) for p, content in new.items() if p.exists() and p.read_bytes() != content]
    if different:
        raise InputError(f"Nothing was written, as it would replace {', '.join(different)}.")
    for path, content in new.items():
        with atomic_writer(path) as stream:
            stream.write(content)
