"""What this machine and this folder would give a run. Downloads nothing, and runs no job."""

import platform
from collections.abc import Iterator
from pathlib import Path

from effsharp import __version__
from effsharp.experiments.specs.config import read_config
from effsharp.experiments.specs.data_files import data_root
from effsharp.pipeline.gpus import visible_gpus
from effsharp.pipeline.layout import config_at_hand
from effsharp.pipeline.planning.build import Build
from effsharp.pipeline.planning.download import is_offline
from effsharp.pipeline.planning.listing import workflow_file
from effsharp.pipeline.planning.locator import Locator
from effsharp.pipeline.planning.plan import Plan
from effsharp.versions import installed_version

_PACKAGES = ("torch", "snakemake", "asdfghjkl", "numpy", "scipy", "pandas", "matplotlib")


def diagnose(overlay: Path | None) -> Iterator[str]:
    """Lines of text, on the folder's config or, if it has none, the one that ships."""
    yield "Versions"
    yield _line("effsharp", __version__)
    yield _line("python", platform.python_version())
    yield from (_line(name, installed_version(name) or "not installed") for name in _PACKAGES)
    yield "\nGPU"
    yield from _gpus()
    plan = Plan(read_config(config_at_hand(), overlay))
    yield "\nData"
    yield _line("folder", str(data_root().absolute()))
    yield from _data(plan)
    yield "\nA run here"
    if not Path("config.yaml").exists():
        yield "  This folder has no config.yaml. The rest holds for one from `effsharp init DIR`."
    yield from _outlook(plan)
    yield f"  The papers' experiments are in {workflow_file('workflow', 'papers')}/*/grids.yaml."


def _line(name: str, text: str) -> str:
    return f"  {name:<11} {text}"


def _gpus() -> Iterator[str]:
    import torch

    if torch.cuda.is_available():
        for index in range(torch.cuda.device_count()):
            device = torch.cuda.get_device_properties(index)
            yield _line(f"cuda:{index}", f"{device.name}, {device.total_memory / 2**30:.0f} GiB")
        yield "  `snakemake --workflow-profile gpu` schedules CUDA jobs."
    elif visible_gpus():
        build = f"built for CUDA {torch.version.cuda}" if torch.version.cuda else "a CPU build"
        yield f"  A GPU is listed, but PyTorch ({build}) cannot use it."
    else:
        yield "  None found."


def _data(plan: Plan) -> Iterator[str]:
    for files in plan.data_files.values():
        fault = files.fault()
        if fault is None or fault.damaged:
            yield _line(files.title, fault.message if fault else "found, with the right checksums")
        else:
            outlook = "EFFSHARP_OFFLINE is set" if is_offline() else "a run will try to download it"
            yield _line(files.title, f"not found; {outlook}")
    parts = dict.fromkeys(spec.data for spec in plan.specs.values())
    if any(part.name == "cifar10" and part.files() is None for part in parts):
        yield _line("CIFAR-10", "cifar10.npz, which is not the official files")
    own = {getattr(part, "path", None): part for part in parts if part.name in ("csv", "npz")}
    for path, part in own.items():
        yield _line(str(path), f"{part.training_size()} training examples")


def _outlook(plan: Plan) -> Iterator[str]:
    # Every download is taken to succeed, and every candidate of a selection to matter.
    build = Build(plan, Locator(plan, download=None, selection=None))
    possible = [a for a in build.artifacts_of("all") if build.is_possible(a)]
    figures = sum(artifact.kind == "figures" for artifact in possible)
    tables = len(possible) - figures
    yield f"  The config is valid. `snakemake` makes {figures} figure(s) and {tables} table(s)."
    for remark in build.remarks():
        yield "  " + remark.replace("\n", "\n    ")
