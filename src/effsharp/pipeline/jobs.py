"""What the rules execute. Each function starts one process, with its output in `log`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from effsharp.pipeline.build import CLAIMS_TABLE, Build, verdicts_file
from effsharp.pipeline.catalogue import STUDIES, Kind
from effsharp.pipeline.gpus import claim_gpu
from effsharp.pipeline.launcher import launch, preload


def prepare(workflow: Any) -> None:
    if workflow.local_exec:
        # Snakemake's limit on submissions adds a recurring timer for every finished job, which
        # costs more than short runs do. No option turns it off, and only a cluster needs it.
        workflow.scheduler.job_rate_limiter = None
    # The runs that wait for a checkpoint are not in the graph yet.
    leads_to_runs = ("run", "run_cuda", "download", "select")
    preload(training=any(job.name in leads_to_runs for job in workflow.dag.needrun_jobs()))


def download(build: Build, dataset: str, output: str, log: object) -> None:
    settings = build.plan.config.downloads
    arguments = build.plan.data_files[dataset], settings.mirrors.get(dataset, []), settings, output
    launch("effsharp.pipeline.download:attempt_download", log, *arguments)


def execute(
    build: Build, run: str, output: str, log: object, variables: Mapping[str, str] | None = None
) -> None:
    spec = build.plan.spec(run).to_dict()
    launch("effsharp.experiments.runner:execute_to_file", log, spec, output, variables=variables)


def execute_on_gpu(build: Build, run: str, output: str, log: object, is_local: bool) -> None:
    if is_local:
        sharing = build.plan.config.jobs_per_gpu
        with claim_gpu(jobs_per_gpu=sharing, priority=build.priorities.of_run(run)) as variables:
            execute(build, run, output, log, variables | {"EFFSHARP_SHARED_GPU": str(sharing)})
    else:  # the cluster's scheduler has chosen the device already
        execute(build, run, output, log)


def select(contests: Mapping[str, Any], output: str, log: object) -> None:
    launch("effsharp.experiments.selection:write_choice", log, contests, output)


def make(
    build: Build, kind: Kind, name: str, manifest: Any, log: object, style: str | None = None
) -> None:
    artifact = build.artifact(kind, name)
    arguments = artifact.module, manifest, artifact.stem, style, artifact.record
    launch("effsharp.reporting.scripts:build", log, *arguments)


def check_claims(build: Build, topic: str, manifest: Any, obstacle: str, log: object) -> None:
    arguments = build.claims_file(topic), f"scripts.claims.{topic}", manifest, obstacle
    launch("effsharp.reporting.claims:check", log, *arguments, verdicts_file(topic))


def merge_claims(build: Build, log: object) -> None:
    verdicts, unbuilt = {}, {}
    for target, section in build.catalogue.sections.items():
        for topic in section.claims:
            verdicts[build.claims_file(topic)] = verdicts_file(topic)
            if not Path(verdicts_file(topic)).exists():
                unbuilt[build.claims_file(topic)] = f"`snakemake {target}` checks it"
    launch("effsharp.reporting.claims_table:merge", log, verdicts, unbuilt, CLAIMS_TABLE)


def publish(build: Build, log: object) -> None:
    shown = [a for a in build.catalogue.artifacts.values() if a.section != STUDIES]
    texts = build.captions()
    captions = {a.name: texts[a.name] for a in shown if a.kind == "figures"}
    tables = [a.name for a in shown if a.kind == "tables"]
    templates = build.workflow_file("workflow", "report")
    launch("effsharp.reporting.publish:publish", log, captions, tables, templates)
