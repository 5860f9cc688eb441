"""The `effsharp` command: executing runs without Snakemake."""

import argparse
import json
import logging
import sys
from collections.abc import Sequence
from pathlib import Path

from effsharp import __version__
from effsharp.errors import InputError
from effsharp.experiments.config import read_yaml
from effsharp.experiments.grid import PlannedRun
from effsharp.experiments.selection import choose
from effsharp.experiments.spec import RunSpec
from effsharp.files import write_text
from effsharp.pipeline.archive import Archive
from effsharp.pipeline.plan import Plan
from effsharp.pipeline.resolver import contests, winners


def _finished_result(run: PlannedRun) -> str:
    path = run.path if Path(run.path).is_file() else Archive().find(run.spec)
    if path is None:
        raise InputError(f"This experiment selects its settings, and needs {run.path} first.")
    return path


def write_specs(arguments: argparse.Namespace) -> None:
    plan = Plan(read_yaml(arguments.config))
    runs = plan.runs([arguments.experiment])
    if any(run.candidate for run in runs):
        runs = winners(runs, choose(contests(runs, _finished_result)))
    for run in runs:
        path = arguments.folder / Path(run.path).name
        write_text(path, json.dumps(run.spec.to_dict(), indent=2) + "\n")
        print(f"{path}\t{run.path}")


def run_spec(arguments: argparse.Namespace) -> None:
    try:
        settings = json.loads(arguments.spec.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the spec {arguments.spec}: {error}") from None
    spec = RunSpec.from_dict(settings)
    from effsharp.experiments.runner import execute_to_file

    logging.basicConfig(format="%(message)s")
    logging.getLogger("effsharp").setLevel(logging.INFO)
    execute_to_file(spec.to_dict(), arguments.output)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="effsharp", description="Execute the runs of the effsharp pipeline without Snakemake."
    )
    parser.add_argument("--version", action="version", version=f"effsharp {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    specs = commands.add_parser(
        "specs",
        help="write one spec per run of an experiment",
        description="Write one spec per run. Prints each spec's path and, after a tab, the path "
        "where the workflow looks for its result.",
    )
    specs.add_argument("experiment", metavar="EXPERIMENT", help="a name under `experiments:`")
    specs.add_argument("folder", metavar="DIR", type=Path, help="where to write the specs")
    specs.add_argument("--config", default="config.yaml", help="default: %(default)s")
    specs.set_defaults(command=write_specs)

    run = commands.add_parser("run", help="execute one spec")
    run.add_argument("spec", metavar="SPEC.json", type=Path, help="a file written by `specs`")
    run.add_argument("output", metavar="OUT.json", help="the result file to write")
    run.set_defaults(command=run_spec)
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    arguments = _parser().parse_args(argv)
    try:
        arguments.command(arguments)
    except (InputError, OSError) as error:
        sys.exit(f"effsharp: {error}")
