"""Where the files of a public data set lie, and whether they are the right ones."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from effsharp.errors import InputError


def data_root() -> Path:
    return Path(os.environ.get("EFFSHARP_DATA") or "data").expanduser()


def md5(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


class Fault(NamedTuple):
    message: str
    damaged: bool
    """A file is there but wrong. No download replaces it."""


@dataclass(frozen=True)
class DataFiles:
    title: str
    subfolder: str
    checksums: Mapping[str, str]
    """The published MD5 sum of each file, by name."""
    alternative: str = ""

    @property
    def folder(self) -> Path:
        return data_root() / self.subfolder

    def absent(self) -> list[str]:
        return [name for name in self.checksums if not (self.folder / name).is_file()]

    def damaged(self) -> list[str]:
        present = [name for name in self.checksums if name not in self.absent()]
        return [name for name in present if md5(self.folder / name) != self.checksums[name]]

    def fault(self) -> Fault | None:
        """Why the files cannot be used, or None if they can."""
        if damaged := self.damaged():
            return Fault(f"{self.title} has the wrong checksum in {', '.join(damaged)}", True)
        return Fault(f"{self.title} is not in the data folder", False) if self.absent() else None

    def advice(self) -> str:
        names = list(self.checksums)
        rest = " and the rest" if len(names) > 1 else ""
        return (
            f"To supply {self.title}, put {', '.join(names)} in {self.folder}, or set "
            f"EFFSHARP_DATA to a data folder that has {Path(self.subfolder, names[0])}{rest}."
            f"{self.alternative}"
        )

    def require(self) -> Path:
        if fault := self.fault():
            raise InputError(f"{fault.message}. {self.advice()}")
        return self.folder
