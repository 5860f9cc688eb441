cores: all
force-use-threads: true # each job forks its own process; see effsharp.pipeline.launcher
scheduler: greedy
scheduler-subsample: 16 # otherwise every ready job is weighed again after each finished one
logger: effsharp
keep-going: true
rerun-incomplete: true
