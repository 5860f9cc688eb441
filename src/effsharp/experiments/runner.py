"""Executing one spec into one result file."""

import platform
import subprocess
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from effsharp.experiments.result_file import Result, as_columns, write_result
from effsharp.experiments.run import Run
from effsharp.experiments.spec import RunSpec
from effsharp.experiments.training import prepare, train


def execute(spec: RunSpec) -> Result:
    # The thread count changes the order of sums, and a chaotic run amplifies that.
    torch.set_num_threads(1)
    run = prepare(spec)
    status = train(run)
    return Result(
        spec=spec.to_dict(),
        status=status,
        params=sum(p.numel() for p in run.learner.model.parameters() if p.requires_grad),
        records={table: as_columns(rows) for table, rows in run.records.items()},
        cpu_seconds=dict(run.cpu_seconds),
        provenance=_provenance(run),
    )


def execute_to_file(spec: dict[str, Any], path: str) -> None:
    result = execute(RunSpec.from_dict(spec))
    write_result(result, path)
    print(f"{result.status} after {sum(result.cpu_seconds.values()):.2f} CPU seconds: {path}")


def _provenance(run: Run) -> dict[str, Any]:
    return {
        "versions": {
            "python": platform.python_version(),
            "torch": str(torch.__version__),
            **{name: version(name) for name in ("effsharp", "asdfghjkl")},
        },
        "device": f"cpu ({platform.machine()}, {torch.backends.cpu.get_cpu_capability()})",
        "data_source": run.dataset.source,
        "data_checksum": run.dataset.checksum(),
        "commit": _commit(),
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
    }


def _commit() -> str | None:
    """The commit of the checkout that this package runs from, if there is one."""
    checkout = Path(__file__).parents[3]
    if not (checkout / ".git").exists():
        return None
    command = ["git", "-C", str(checkout), "--no-optional-locks"]
    try:
        commit = subprocess.check_output([*command, "rev-parse", "--short=12", "HEAD"], text=True)
        edits = subprocess.check_output([*command, "status", "--porcelain", "src"], text=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return commit.strip() + ("-dirty" if edits else "")
