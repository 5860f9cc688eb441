# The plan: the runs that the config asks for, and what reads them.

import re
from functools import cache

from effsharp.errors import InputError
from effsharp.experiments.sources import script_file, source_files, write_checksums
from effsharp.pipeline import internals, jobs, profiles
from effsharp.pipeline.layout import require_writable
from effsharp.pipeline.targets import Targets
from effsharp.pipeline.planning import choices
from effsharp.pipeline.planning.build import Build
from effsharp.pipeline.planning.groups import group_numbers
from effsharp.pipeline.planning.listing import workflow_file
from effsharp.pipeline.planning.locator import Locator
from effsharp.pipeline.planning.plan import Plan

try:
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
    or checkpoints.select.get(**choices.question(PLAN, name)).output.winners,
)
BUILD = Build(PLAN, LOCATOR)
TARGETS = Targets(BUILD)
TOPICS = BUILD.catalogue.topics
FIGURES, TABLES = map(BUILD.catalogue.of_kind, ("figures", "tables"))
IS_MAIN_PROCESS = internals.is_main_process(workflow)

if IS_MAIN_PROCESS:
    require_writable(".snakemake")
    internals.cap_resources(workflow, profiles.resource_caps(PLAN.config))
    # Snakemake's own hooks are skipped when nothing is stale.
    atexit.register(lambda: internals.is_building(workflow) and TARGETS.print_remarks())


def any_of(names):
    return "|".join(map(re.escape, names))


def code_of_run(wildcards):
    return f"results/code/{PLAN.code_name(wildcards.run)}.sha256"


def data_of_run(wildcards):
    return [ancient(f"results/data/{name}.txt") for name in PLAN.data_names(wildcards.run)]


def group_of(wildcards):
    """A cluster takes short runs in groups, of the size that `group-components` gives."""
    if PLAN.is_short(wildcards.run):
        number = lambda size: group_numbers(PLAN, size)[wildcards.run]
        return internals.fixed_group(workflow, "short", number)
