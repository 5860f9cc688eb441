"""The versions of installed packages, and this one's commit."""

import os
import subprocess
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

_PACKAGE = Path(__file__).parent
_DIGITS = 12


def installed_version(distribution: str) -> str | None:
    try:
        return version(distribution)
    except PackageNotFoundError:  # absent, or on the path without an installation
        return None


def commit() -> str | None:
    """Of the checkout that this package runs from; else EFFSHARP_COMMIT; else the wheel's own."""
    if found := _checkout_commit(_PACKAGE.parents[1]):
        return found
    if given := os.environ.get("EFFSHARP_COMMIT", "").strip():
        digits, dash, remark = given.partition("-")
        return digits[:_DIGITS] + dash + remark
    stamp = _PACKAGE / "_commit.txt"
    return stamp.read_text() if stamp.is_file() else None


def _checkout_commit(root: Path) -> str | None:
    """With `-dirty` if the sources have been edited. None unless `root` is a git checkout."""
    if not ((root / ".git").exists() and (root / "src" / "effsharp").is_dir()):
        return None
    command = ["git", "-C", str(root), "--no-optional-locks"]
    try:
        head = subprocess.check_output([*command, "rev-parse", "HEAD"], text=True)
        edits = subprocess.check_output([*command, "status", "--porcelain", "src"], text=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return head[:_DIGITS] + ("-dirty" if edits else "")
