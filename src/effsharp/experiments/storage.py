"""Where the files of a public data set lie, and whether they are the right ones."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from effsharp.errors import InputError


def data_root() -> Path:
    return Path(os.environ.get("EFFSHARP_DATA") or "data").expanduser()


def md5(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


@dataclass(frozen=True)
class DataFiles:
    title: str
    subfolder: str
    checksums: Mapping[str, str]
    """The published MD5 sum of each file, by name."""

    @property
    def folder(self) -> Path:
        return data_root() / self.subfolder

    def absent(self) -> list[str]:
        return [name for name in self.checksums if not (self.folder / name).is_file()]

    def damaged(self) -> list[str]:
        present = [name for name in self.checksums if name not in self.absent()]
        return [name for name in present if md5(self.folder / name) != self.checksums[name]]

    def fault(self) -> str | None:
        """Why the files cannot be used, or None if they can."""
        if damaged := self.damaged():
            return f"{self.title} has the wrong checksum in {', '.join(damaged)}"
        return f"{self.title} is not in the data folder" if self.absent() else None

    def advice(self) -> str:
        return (
            f"To supply {self.title}, put {', '.join(self.checksums)} in {self.folder}, or set "
            f"EFFSHARP_DATA to a folder that has them under {self.subfolder}."
        )

    def require(self) -> Path:
        if fault := self.fault():
            raise InputError(f"{fault}. {self.advice()}")
        return self.folder
