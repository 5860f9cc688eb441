"""Making `snakemake --report` write one page that reads from top to bottom."""

from pathlib import Path
from typing import Any

from snakemake.logging import logger
from snakemake.report import html_reporter
from snakemake_interface_report_plugins.registry import ReportPluginRegistry

from effsharp.errors import InputError
from effsharp.pipeline.build import CLAIMS_TABLE, Build, verdicts_file
from effsharp.pipeline.catalogue import record_file


def install(build: Build) -> None:
    """`--report` always picks the plugin called `html`, so this one takes its place."""

    class Reporter(html_reporter.Reporter):
        def render(self) -> None:
            if self.mode_embedded:
                _write(build, self.dag, str(self.settings.path))
            else:
                super().render()

    ReportPluginRegistry().get_plugin("html").reporter = Reporter


def _write(build: Build, dag: Any, output: str) -> None:
    from effsharp.reporting.report import Chapter, Entry, write_report

    stale = {str(file) for job in dag.needrun_jobs() for file in job.output}
    captions = build.captions()
    chapters = [
        Chapter(
            key,
            section.title,
            section.short_title,
            [
                Entry(
                    artifact.stem,
                    artifact.record,
                    captions[artifact.name] if artifact.kind == "figures" else "",
                    is_stale=artifact.file in stale,
                )
                for artifact in build.catalogue.artifacts.values()
                if artifact.section == key
            ],
        )
        for key, section in build.catalogue.sections.items()
    ]
    stale_verdicts = [f for f in map(verdicts_file, build.catalogue.topics) if f in stale]
    template = build.root / "workflow" / "report" / "report.html"
    try:
        write_report(template, chapters, f"{CLAIMS_TABLE}.csv", stale_verdicts, output)
    except InputError as error:
        raise SystemExit(str(error)) from None
    finally:
        build.left_out.clear()  # the page itself lists what is not built
    logger.info(f"Wrote {output}.")
    known = set(build.catalogue.names("figures") + build.catalogue.names("tables"))
    if others := sorted({path.stem for path in Path().glob(record_file("*", "*"))} - known):
        logger.warning(
            f"The config lacks {', '.join(others)}, and so does the report. "
            "Is `--configfile` missing?"
        )
