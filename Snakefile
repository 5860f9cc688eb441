# Rebuilds and checks the papers. `snakemake --list-target-rules` names the targets.

import sys
from pathlib import Path

from snakemake.utils import min_version

min_version("9.27")

# A checkout runs its own sources, so that what is tracked for staleness is what executes.
ROOT = Path(workflow.basedir)
sys.path[:0] = [str(ROOT / "src"), str(ROOT)]


configfile: str(ROOT / "config.yaml")


include: "workflow/rules/catalogue.smk"
include: "workflow/rules/common.smk"
include: "workflow/rules/runs.smk"
include: "workflow/rules/artifacts.smk"
include: "workflow/rules/claims.smk"


rule all:
    """Every figure and table for which the data is at hand, and the claims."""
    default_target: True
    input:
        target_files("all"),


rule paper:
    """The effective-sharpness paper, without CIFAR-10."""
    input:
        target_files("paper"),


rule quick:
    """Figure 4 and Tables V and VII."""
    input:
        target_files("quick"),


rule publish:
    """Refresh the gallery and the claims in docs/."""
    input:
        figures=[f"figures/{name}.png" for name in FIGURES],
        captions=[caption_file(name) for name in FIGURES],
        tables=[f"paper_tables/{name}.md" for name in TABLES],
        claims="paper_tables/claims.md",
    log:
        "logs/publish.log",
    localrule: True
    run:
        publish_docs(input, log)


onstart:
    # The runs that wait for a download are not in the graph yet.
    preload(
        training=any(job.name in ("run", "download") for job in workflow.dag.needrun_jobs())
    )
