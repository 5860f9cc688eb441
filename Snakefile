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
include: "workflow/rules/jobs.smk"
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


rule cifar:
    """CIFAR-10: the paper's size under the gpu and slurm profiles, otherwise a reduced one."""
    input:
        target_files("cifar"),


rule sgn:
    """The stochastic Gauss–Newton paper: its bounds put to the test."""
    input:
        target_files("sgn"),


rule extensions:
    """The studies that the sharpness paper leaves open."""
    input:
        target_files("extensions"),


rule resnet18:
    """Effective sharpness at 11.2 million parameters, on a CPU. Not part of the default target."""
    input:
        target_files("resnet18"),


rule publish:
    """Refresh the gallery and the claims in docs/."""
    input:
        target_files("all"),
    log:
        "logs/publish.log",
    localrule: True
    run:
        publish_docs(log)


onstart:
    prepare_workers()
