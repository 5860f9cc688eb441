"""From a config to its outputs: planning, reporting, and all that touches Snakemake."""
