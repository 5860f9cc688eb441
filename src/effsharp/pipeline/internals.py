"""All that reaches past Snakemake's documented interfaces. Each function has a test of its own."""

import fcntl
import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from snakemake.report import html_reporter
from snakemake_interface_report_plugins.registry import ReportPluginRegistry


def is_main_process(workflow: Any) -> bool:
    """False in a cluster's job, which reads the Snakefile again."""
    return bool(workflow.is_main_process)


def config_files(workflow: Any) -> list[Path]:
    """In the order in which they are laid over each other. Snakemake lists the lowest last."""
    return [workflow.configfiles[-1], *workflow.configfiles[:-1]]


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


def fill_in_resources(workflow: Any, defaults: Mapping[str, Any]) -> None:
    """Give every rule what neither it nor a profile's `default-resources` has set."""
    for rule in workflow.rules:
        for name, value in defaults.items():
            if name not in rule.resources:
                rule.resources[name] = value


def lift_rate_limit(workflow: Any) -> None:
    """It adds a recurring timer for every finished job, and only a cluster needs it."""
    if workflow.local_exec:
        workflow.scheduler.job_rate_limiter = None


def redirect_report_flag(write: Callable[[Any, str], None]) -> None:
    """Let `--report FILE.html` call `write(dag, FILE)`. The flag cannot name a plugin."""

    class Reporter(html_reporter.Reporter):
        def render(self) -> None:
            if self.mode_embedded:
                write(self.dag, str(self.settings.path))
            else:
                super().render()

    ReportPluginRegistry().get_plugin("html").reporter = Reporter


def clear_abandoned_locks(state: Path = Path(".snakemake")) -> None:
    """Remove the lock files of a killed Snakemake, if no other is alive in this folder.

    Each one holds a shared `flock` until it exits, which the kernel releases even after a kill.
    """
    state.mkdir(exist_ok=True)
    descriptor = os.open(state / "alive", os.O_RDWR | os.O_CREAT, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        pass
    except OSError:
        # No flock on this file system, so nothing is known: `snakemake --unlock` still works.
        return
    else:
        shutil.rmtree(state / "locks", ignore_errors=True)
    fcntl.flock(descriptor, fcntl.LOCK_SH)
