# Laid over config.yaml: every experiment, at a size that builds in seconds. `bound_trace` keeps
# the paper's size, so that its numbers and verdicts are checked end to end.
problems:
  dln_main: {data: &tiny {features: 4, samples: 20}}
  dln_main_redrawn: {data: *tiny}
  dln_small_deeper: {data: *tiny}
  dln_scaling: {data: {features: [2, 3, 4], samples: 20}}
  dln_alignment: {data: {features: [3], samples: 20}}
  mnist: {data: {samples: 40}, model: {width: 4}}
experiments:
  edge: {steps: 12, methods: {gd: {lr: [0.1]}, gd_large_steps: {lr: [50]}}}
  regression: {steps: 5, seeds: [0, 1], probes: {reruns: {count: 2}}}
  full_fisher: {steps: 3, seeds: [0]}
  full_fisher_baseline: {steps: 3, seeds: [0]}
  damping: {steps: 5, seeds: [0], methods: {spgd: {damping: [1e-3, 1e-1]}}}
  phase: {steps: 12, methods: {gd: {lr: [0.1, 50]}, spgd: {lr: [0.1]}}}
  spectrum: {steps: 2, probes: {reruns: {count: 2}}}
  mnist: {steps: 4, seeds: [0, 1], methods: {gd: {lr: [0.05]}}}
  mnist_timed: {steps: 4}
  approximations: {steps: 4, seeds: [0], methods: {kfac: {period: [1, 2]}}}
  scaling: {steps: 3, seeds: [0, 1]}
  alignment: {steps: 3, seeds: [0]}
  damping_sweep: {steps: 4, seeds: [0], methods: {spgd: {damping: {points: 3}}}}
downloads:
  attempts: 1
