"""What the rules execute. Each function starts one process, with its output in `log`."""

from collections.abc import Mapping
from typing import Any

from effsharp.experiments.result_file import WEIGHTS_FOLDER
from effsharp.pipeline import internals
from effsharp.pipeline.gpus import claim_gpu
from effsharp.pipeline.launcher import launch, preload
from effsharp.pipeline.layout import require_writable
from effsharp.pipeline.planning.build import Build
from effsharp.pipeline.planning.catalogue import Artifact


def prepare(workflow: Any) -> None:
    require_writable("results", "logs", "figures", "paper_tables")
    internals.lift_rate_limit(workflow)
    # The runs that wait for a checkpoint are not in the graph yet.
    leads_to_runs = {"run", "run_cuda", "train", "train_cuda", "download", "select"}
    preload(training=bool(leads_to_runs & internals.pending_rules(workflow)))


def download(build: Build, dataset: str, output: str, log: object) -> None:
    settings = build.plan.config.downloads
    arguments = build.plan.data_files[dataset], settings.mirrors.get(dataset, []), settings, output
    launch("effsharp.pipeline.planning.download:attempt_download", log, *arguments)


def execute(
    build: Build, run: str, output: str, log: object, variables: Mapping[str, str] | None = None
) -> None:
    """`output` is a result file, or else that of the final weights."""
    module, arguments = (
        "effsharp.experiments.loop.execution",
        [build.plan.spec(run).to_dict(), output],
    )
    if str(output).startswith(WEIGHTS_FOLDER):
        launch(f"{module}:train_to_file", log, *arguments, variables=variables)
    else:
        arguments += build.plan.weights(run)
        launch(f"{module}:execute_to_file", log, *arguments, variables=variables)


def execute_on_gpu(build: Build, run: str, output: str, log: object, is_local: bool) -> None:
    if is_local:
        sharing = build.plan.config.jobs_per_gpu
        with claim_gpu(jobs_per_gpu=sharing, priority=build.priorities.of_run(run)) as variables:
            execute(build, run, output, log, variables | {"EFFSHARP_SHARED_GPU": str(sharing)})
    else:  # the cluster's scheduler has chosen the device already
        execute(build, run, output, log)


def select(contests: Mapping[str, Any], output: str, log: object) -> None:
    launch("effsharp.pipeline.planning.selection:write_choice", log, contests, output)


def make(build: Build, artifact: Artifact, log: object, style: str | None = None) -> None:
    arguments = artifact.module, build.manifest(artifact), artifact.stem, style, artifact.record
    launch("effsharp.pipeline.reporting.scripts:build", log, *arguments, build.options(artifact))
