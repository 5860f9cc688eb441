"""Puts the workflow and the commit into the wheel, so that the repository needs no second copy."""

import runpy
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

WORKFLOW = (
    "Snakefile",
    "config.yaml",
    "examples/characters",
    "examples/cohen.yaml",
    "examples/wine",
    "profiles",
    "results/archive",
    "scripts",
    "workflow",
)


class WorkflowHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # An editable installation runs the checkout's own files.
        if version == "editable":
            return
        build_data["force_include"] |= {p: f"effsharp/_workflow/{p}" for p in WORKFLOW}
        versions = runpy.run_path(str(Path(self.root, "src/effsharp/versions.py")))
        if commit := versions["commit"]():
            self._scratch = tempfile.TemporaryDirectory()  # lives until the build ends
            (stamp := Path(self._scratch.name, "commit")).write_text(commit)
            build_data["force_include"][str(stamp)] = "effsharp/_commit.txt"
