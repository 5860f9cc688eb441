# The plan, and what Snakemake shows of it.

from snakemake.logging import logger

from effsharp.errors import InputError
from effsharp.experiments.config import clashes
from effsharp.experiments.sources import source_files, write_checksums
from effsharp.pipeline import jobs, profiles, reporter, terminal
from effsharp.pipeline.build import CLAIMS_TABLE, Build, any_of, verdicts_file
from effsharp.pipeline.catalogue import record_file
from effsharp.pipeline.groups import group_of
from effsharp.pipeline.locks import clear_abandoned_locks
from effsharp.pipeline.plan import Plan
from effsharp.pipeline.resolver import Resolver

DOWNLOAD_OUTCOME = "results/downloads/{dataset}.txt"

try:
    # Snakemake lists the Snakefile's own config last, although the others are laid over it.
    for clash in clashes([workflow.configfiles[-1], *workflow.configfiles[:-1]]):
        logger.warning(clash)
    PLAN = Plan(profiles.full_config(config, workflow.config_settings.config))
    RESOLVER = Resolver(
        PLAN,
        download=lambda name: checkpoints.download.get(dataset=name).output.outcome,
        selection=lambda name: checkpoints.select.get(experiment=name).output.winners,
    )
    BUILD = Build(ROOT, PLAN, RESOLVER, asked=lambda: getattr(workflow.dag_settings, "targets", ()))
except InputError as error:
    sys.exit(f"Error in the config. {error}")

if workflow.is_main_process:
    clear_abandoned_locks()
    profiles.cap_gpus(workflow, PLAN.config)
    terminal.take_over(workflow, BUILD)
    reporter.install(BUILD)
    for dataset in PLAN.data_files:
        # So that a download that failed last time is tried again.
        Path(DOWNLOAD_OUTCOME.format(dataset=dataset)).unlink(missing_ok=True)
