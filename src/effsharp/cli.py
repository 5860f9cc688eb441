"""The `effsharp` command."""

import argparse
import json
import logging
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from effsharp import __version__
from effsharp.errors import InputError
from effsharp.experiments.result_file import RUNS_FOLDER
from effsharp.experiments.specs.config import read_config
from effsharp.experiments.specs.spec import RunSpec
from effsharp.files import write_text
from effsharp.pipeline.doctor import diagnose
from effsharp.pipeline.layout import config_at_hand, initialise
from effsharp.pipeline.planning.archiving import archive
from effsharp.pipeline.planning.forecast import forecast
from effsharp.pipeline.planning.locator import settled_runs
from effsharp.pipeline.planning.plan import Plan

_NAME = "a target or an experiment"
_NEXT_STEPS = """\
The workflow is ready. Next:

  cd {folder}
  snakemake quick                 # Fig. 4, Tables V and VII and their claims
  snakemake --reporter effsharp   # what is built, as report.html

To study your own model and data, start from examples/wine/study.yaml."""


def initialise_folder(arguments: argparse.Namespace) -> None:
    initialise(arguments.folder)
    print(_NEXT_STEPS.format(folder=shlex.quote(str(arguments.folder))))


def print_diagnosis(arguments: argparse.Namespace) -> None:
    for line in diagnose(arguments.configfile):
        print(line, flush=True)


def print_forecast(arguments: argparse.Namespace) -> None:
    plan = Plan(read_config(config_at_hand(), arguments.configfile))
    for line in forecast(plan, arguments.names):
        print(line, flush=True)


def archive_results(arguments: argparse.Namespace) -> None:
    plan = Plan(read_config("config.yaml", arguments.configfile))
    for line in archive(plan, arguments.names, arguments.folder, arguments.replace):
        print(line)


def write_specs(arguments: argparse.Namespace) -> None:
    plan = Plan(read_config(arguments.config, arguments.configfile))
    for run in settled_runs(plan, arguments.experiment):
        path = arguments.folder / Path(run.path).name
        write_text(path, json.dumps(run.spec.to_dict(), indent=2) + "\n")
        print(f"{path}\t{run.path}")


def run_spec(arguments: argparse.Namespace) -> None:
    try:
        settings = json.loads(arguments.spec.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the spec {arguments.spec}: {error}") from None
    spec = RunSpec.from_dict(settings)
    from effsharp.experiments.loop.execution import execute_to_file

    logging.basicConfig(format="%(message)s")
    logging.getLogger("effsharp").setLevel(logging.INFO)
    execute_to_file(spec.to_dict(), arguments.output)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="effsharp",
        description="Set up and check a workflow that measures the stability of preconditioned "
        "optimizers. `snakemake` runs it.",
        epilog="To start: effsharp init study && cd study && snakemake quick",
    )
    parser.add_argument("--version", action="version", version=f"effsharp {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND", title="commands")

    init = commands.add_parser(
        "init",
        help="make a folder in which `snakemake` runs the workflow",
        description="Write a Snakefile, the config, the profiles and an example. Replaces no file.",
    )
    init.add_argument("folder", metavar="DIR", type=Path, help="made if it does not exist")
    init.set_defaults(command=initialise_folder)

    doctor = commands.add_parser(
        "doctor",
        help="show versions, GPUs, data, and what a run would leave out",
        description="Show versions, GPUs and data, check the config, and say what a run in this "
        "folder would leave out. Downloads nothing.",
    )
    doctor.set_defaults(command=print_diagnosis)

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

    timing = commands.add_parser(
        "forecast",
        help="time a few steps of each kind of run, and say how long all would take",
        description="Time a step, a rebuild of K-FAC's factors, a Hessian-vector product and each "
        "probe, for every kind of run. `cifar` is the paper's size on a GPU, and else the reduced "
        "one. Writes nothing.",
    )
    timing.add_argument(
        "names", metavar="NAME", nargs="*", default=["cifar"], help=f"{_NAME}; default: cifar"
    )
    timing.set_defaults(command=print_forecast)

    keep = commands.add_parser(
        "archive",
        help="put finished results into results/archive/",
        description="Copy the finished runs of these targets or experiments into results/archive/, "
        "where they replace the runs. Call it in the workflow's folder.",
    )
    keep.add_argument("names", metavar="NAME", nargs="+", help=_NAME)
    keep.add_argument(
        "--from",
        dest="folder",
        metavar="DIR",
        type=Path,
        default=RUNS_FOLDER,
        help="another host's results/runs; default: this folder's",
    )
    keep.add_argument(
        "--replace", action="store_true", help="overwrite other results of these runs"
    )
    keep.set_defaults(command=archive_results)

    for command in (doctor, specs, timing, keep):
        command.add_argument(
            "--configfile", metavar="FILE", type=Path, help="laid over the config, as by snakemake"
        )

    run = commands.add_parser("run", help="execute one spec, without Snakemake")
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
