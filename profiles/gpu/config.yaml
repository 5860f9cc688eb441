# snakemake --workflow-profile gpu
__use_yte__: true
__definitions__:
  - from effsharp.pipeline.gpus import visible_gpus

config: {cuda: true}
resources:
  gpu: ?max(len(visible_gpus()), 1) # with none, a CUDA job starts and says why it cannot run

cores: all
force-use-threads: true
scheduler: greedy
scheduler-subsample: 16
keep-going: true
rerun-incomplete: true
default-resources: {mem_mb: 2000, runtime: 5}
