"""Puts the workflow into the wheel, so that the repository needs no second copy of it."""

from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

WORKFLOW = (
    "Snakefile",
    "config.yaml",
    "examples/wine",
    "profiles",
    "results/archive",
    "scripts",
    "workflow",
)


class WorkflowHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # An editable installation runs the checkout's own files.
        if version != "editable":
            build_data["force_include"] |= {p: f"effsharp/_workflow/{p}" for p in WORKFLOW}
