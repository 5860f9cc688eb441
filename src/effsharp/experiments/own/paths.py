"""Finding a user's file, and telling whether it has changed."""

import hashlib
from pathlib import Path

from effsharp.errors import InputError


def existing_file(name: str) -> Path:
    path = Path(name).expanduser()
    if not path.is_file():
        hint = "" if path.is_absolute() else f" The path counts from {Path.cwd()}."
        raise InputError(f"There is no file {name!r}.{hint}")
    return path


def file_checksum(path: Path) -> str:
    try:
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def require_unchanged(name: str, planned: str | None, found: str) -> None:
    if planned is not None and planned != found:
        raise InputError(
            f"{name} has changed since this run was planned. Start Snakemake again, or write "
            "the specs again."
        )
