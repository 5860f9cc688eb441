# The plan: the runs that the config asks for, and what reads them.

import re
from functools import cache

from snakemake.logging import logger

from effsharp.errors import InputError
from effsharp.experiments.sources import script_file, source_files, write_checksums
from effsharp.experiments.specs.config import clashes
from effsharp.pipeline import internals, jobs, profiles, report_page
from effsharp.pipeline.layout import require_writable
from effsharp.pipeline.targets import ENTERED, Targets
from effsharp.planning import choices
from effsharp.planning.build import Build
from effsharp.planning.groups import group_numbers
from effsharp.planning.listing import workflow_file
from effsharp.planning.locator import Locator
from effsharp.planning.plan import Plan

CLAIMS_FILES = multiext("paper_tables/claims", ".csv", ".tex", ".md")
DOWNLOAD_OUTCOME = "results/downloads/{dataset}.txt"

try:
    for clash in clashes(internals.config_files(workflow)):
        logger.warning(clash)
    PLAN = Plan(profiles.full_config(config, internals.typed_config(workflow)))
except InputError as error:
    sys.exit(f"Error in the config. {error}")


@cache
def standing_choice(name):
    found = choices.standing(PLAN, name, LOCATOR.evidence_files(name))
    return None if internals.is_forcing(workflow) else found


LOCATOR = Locator(
    PLAN,
    download=lambda name: checkpoints.download.get(dataset=name).output.outcome,
    selection=lambda name: standing_choice(name)
    or checkpoints.select.get(experiment=name).output[0],
)
BUILD = Build(PLAN, LOCATOR)
TARGETS = Targets(BUILD)
TOPICS = BUILD.catalogue.topics
FIGURES, TABLES = map(BUILD.catalogue.of_kind, ("figures", "tables"))
IS_MAIN_PROCESS = internals.is_main_process(workflow)

if IS_MAIN_PROCESS:
    require_writable(".snakemake")
    internals.clear_abandoned_locks()
    internals.cap_resources(workflow, profiles.resource_caps(PLAN.config))
    internals.redirect_report_flag(report_page.write)
    # Snakemake's own hooks are skipped when nothing is stale.
    atexit.register(TARGETS.print_remarks)
    for dataset in PLAN.data_files:  # a download that failed is tried again
        Path(DOWNLOAD_OUTCOME.format(dataset=dataset)).unlink(missing_ok=True)
    choices.mark_outdated(PLAN)
    if not all(Path(file).exists() for file in CLAIMS_FILES):  # any target fills a deleted table
        for topic in TOPICS:
            Path(ENTERED.format(topic=topic)).unlink(missing_ok=True)


def any_of(names):
    return "|".join(map(re.escape, names))


def group_of(wildcards):
    """A cluster takes short runs in groups, of the size that `group-components` gives."""
    if PLAN.is_short(wildcards.run):
        number = lambda size: group_numbers(PLAN, size)[wildcards.run]
        return internals.fixed_group(workflow, "short", number)
