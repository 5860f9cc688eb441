"""All that reaches past Snakemake's documented interfaces. Each function has a test of its own."""

from collections.abc import Callable, Mapping
from typing import Any


def is_main_process(workflow: Any) -> bool:
    """False in a cluster's job, which reads the Snakefile again."""
    return bool(workflow.is_main_process)


def is_building(workflow: Any) -> bool:
    """False for a command that only describes the workflow, such as a report."""
    return workflow.execution_settings is not None


def typed_config(workflow: Any) -> Mapping[str, Any]:
    """What `--config` gave."""
    return dict(workflow.config_settings.config)


def is_forcing(workflow: Any) -> bool:
    """Whether the command line asks to redo jobs that are not stale."""
    settings = workflow.dag_settings
    return bool(settings.forceall or settings.forcerun or settings.forcetargets)


def pending_jobs(dag: Any) -> list[tuple[str, list[str]]]:
    """The rule and the outputs of each job that is due."""
    return [(job.name, list(map(str, job.output))) for job in dag.needrun_jobs()]


def pending_rules(workflow: Any) -> set[str]:
    return {rule for rule, _ in pending_jobs(workflow.dag)}


def snakefile_global(dag: Any, name: str) -> Any:
    return dag.workflow.globals[name]


def fixed_group(workflow: Any, family: str, number: Callable[[int], int]) -> str | None:
    """The group `number(size)`, under the `group-components` and group resources of `family`."""
    if (size := getattr(workflow.group_settings, "group_components", {}).get(family, 1)) == 1:
        return None
    workflow.parent_groupids[name := f"{family}{number(size)}"] = family
    return name


def cap_resources(workflow: Any, caps: Mapping[str, int]) -> None:
    """As `--resources` does, for the names that it has not set."""
    for name, cap in caps.items():
        if name not in workflow.global_resources:
            workflow.register_resource(name, cap)


def lift_rate_limit(workflow: Any) -> None:
    """Only a cluster needs it. Any limit that a profile can set starts a timer for each job."""
    if workflow.local_exec:
        workflow.scheduler.job_rate_limiter = None
