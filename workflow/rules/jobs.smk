# What the rules execute. Each function starts one process.

from contextlib import nullcontext

from effsharp.experiments.sources import write_checksums
from effsharp.pipeline.gpus import claim_gpu
from effsharp.pipeline.launcher import launch, preload


def prepare_workers():
    if workflow.local_exec:
        # Snakemake's limit on submissions adds a recurring timer for every finished job, which
        # costs more than short runs do. No option turns it off, and only a cluster needs it.
        workflow.scheduler.job_rate_limiter = None
    # The runs that wait for a checkpoint are not in the graph yet.
    leads_to_runs = ("run", "download", "select")
    preload(training=any(job.name in leads_to_runs for job in workflow.dag.needrun_jobs()))


def download_dataset(dataset, output, log):
    settings = PLAN.config.downloads
    arguments = (
        PLAN.data_files[dataset],
        settings.mirrors.get(dataset, []),
        settings,
        output.outcome,
    )
    launch("effsharp.pipeline.download:attempt_download", log, *arguments)


def execute_run(name, output, log, cuda=None):
    spec = PLAN.spec(name).to_dict()
    launch("effsharp.experiments.runner:execute_to_file", log, spec, output, cuda=cuda)


def execute_cuda_run(name, output, log):
    # On a cluster the scheduler has chosen the device already.
    with claim_gpu() if workflow.is_main_process else nullcontext({}) as variables:
        execute_run(name, output, log, cuda=variables)


def select_settings(params, output, log):
    launch("effsharp.experiments.selection:write_choice", log, params.contests, output.winners)


def build_artifact(kind, name, params, log, style=None):
    stem = f"figures/{name}" if kind == "figures" else f"paper_tables/{name}"
    launch(
        "effsharp.reporting.scripts:build",
        log,
        script_module(kind, name),
        params.manifest,
        stem,
        style,
    )


def check_claims(topic, params, log):
    arguments = claims_file(topic), f"scripts.claims.{topic}", params.manifest, params.obstacle
    launch("effsharp.reporting.claims:check", log, *arguments, verdicts_file(topic))


def merge_claims(log):
    verdicts = {claims_file(topic): verdicts_file(topic) for topic in TOPICS}
    unbuilt = {}
    for topic in TOPICS:
        if not Path(verdicts_file(topic)).exists():
            target = next(name for name in TARGETS if topic in TARGETS[name])
            unbuilt[claims_file(topic)] = f"`snakemake {target}` checks it"
    launch("effsharp.reporting.claims_table:merge", log, verdicts, unbuilt, "paper_tables/claims")


def publish_docs(log):
    captions = {name: caption_file(name) for name in FIGURES}
    launch(
        "effsharp.reporting.publish:publish",
        log,
        captions,
        list(TABLES),
        project_file("workflow", "report"),
    )
