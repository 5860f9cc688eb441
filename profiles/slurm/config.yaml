# snakemake --workflow-profile slurm
# Set the two partitions, and slurm_account if your cluster asks for one.
executor: slurm
config: {cuda: true}
default-resources:
  slurm_partition: cpu
  mem_mb: 2000
  runtime: 5
set-resources:
  run_cuda:
    slurm_partition: gpu

jobs: 100
cores: 4 # of each group of short runs
group-components: {short: 20}
local-cores: 2 # downloads, selections, figures and tables stay on the submitting host
latency-wait: 60
force-use-threads: true
scheduler: greedy
keep-going: true
rerun-incomplete: true
