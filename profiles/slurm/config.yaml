# snakemake --workflow-profile slurm, alone or with your site's --profile
# Set the GPU partition. It is a variable, so that a site's default-resources stay in force.
# CPU jobs go to EFFSHARP_CPU_PARTITION if that is set, and else to the site's or Slurm's default.
__use_yte__: true
__definitions__:
  - from os import environ
  - environ.setdefault("EFFSHARP_CUDA", "true")
  - environ.setdefault("EFFSHARP_GPU_PARTITION", "gpu")

executor: slurm
jobs: 100
cores: 4 # of each group of short runs
group-components: {short: 20}
local-cores: 2 # downloads, selections, figures and tables stay on the submitting host
latency-wait: 60
force-use-threads: true
scheduler: greedy
logger: effsharp
keep-going: true
rerun-incomplete: true
