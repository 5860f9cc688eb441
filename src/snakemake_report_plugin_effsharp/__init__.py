"""`snakemake --reporter effsharp`: one page with the claims and everything that is built."""

from dataclasses import dataclass, field

from snakemake_interface_report_plugins.reporter import ReporterBase
from snakemake_interface_report_plugins.settings import ReportSettingsBase


@dataclass
class ReportSettings(ReportSettingsBase):
    path: str = field(default="report.html", metadata={"help": "The page to write."})


class Reporter(ReporterBase):
    def render(self) -> None:
        # Not at the top: every Snakemake loads its plugins, before a Snakefile picks its sources.
        from effsharp.papers.jobs import claims_chapter
        from effsharp.pipeline.report_page import write

        write(self.dag, self.settings.path, claims_chapter)
