"""Which runs a target needs, and where their results are. Free of Snakemake."""
