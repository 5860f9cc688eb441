# snakemake --workflow-profile gpu
# These two settings are variables, so that --config and --resources leave them in force.
__use_yte__: true
__definitions__:
  - from os import environ
  - environ.setdefault("EFFSHARP_CUDA", "true")
  - environ.setdefault("EFFSHARP_JOBS_PER_GPU", "4")

cores: all
force-use-threads: true
scheduler: greedy
logger: effsharp
keep-going: true
rerun-incomplete: true
