"""Environments outside the checkout, with one of our distributions and no network."""

import site
import subprocess
import sys
import venv
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement


def installed(root, source):
    """The Python of a new environment with a wheel of `source`, a folder or a git URL.

    It borrows what the wheel requires from this environment, and nothing else.
    """
    pip = [sys.executable, "-m", "pip"]
    offline = ["--quiet", "--no-deps", "--no-index"]
    subprocess.run(
        [*pip, "wheel", *offline, "--no-build-isolation", "-w", root, source], check=True
    )
    venv.create(root / "env")
    python = root / "env/bin/python"
    subprocess.run([*pip, "--python", python, "install", *offline, *root.glob("*.whl")], check=True)
    (packages,) = root.glob("env/lib/*/site-packages")
    (own,) = metadata.distributions(path=[str(packages)])
    names = {file.parts[0] for needed in required(own).values() for file in needed.files}
    for name in names - {"..", "__pycache__"}:
        (packages / name).symlink_to(Path(site.getsitepackages()[0], name))
    return python


def required(distribution, extras=(), found=None):
    """The distributions that it needs, directly or not, by name."""
    found = {} if found is None else found
    for need in map(Requirement, distribution.requires or ()):
        if not need.marker or any(need.marker.evaluate({"extra": e}) for e in ("", *extras)):
            other = metadata.distribution(need.name)
            if other.name not in found or need.extras:
                found[other.name] = other
                required(other, need.extras, found)
    return found
