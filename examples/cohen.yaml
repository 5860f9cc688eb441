# The edge of stability, in the setting of Cohen et al.'s central flows.
# snakemake figures/cohen.pdf --configfile examples/cohen.yaml
experiments:
  cohen:
    data:
      name: cifar10
      keep_classes: [0, 1, 2, 3]
      samples: 1000
      balanced: true
      standardize: channels
    model: {name: mlp, depth: 3, width: 256, activation: gelu}
    loss: half_squares_mean
    methods:
      gd: {lr: 0.02}
    steps: 2000
    seeds: [0]
    probes:
      sharpness: {every: 10, tol: 1e-3}
    figure:
      width: one_column
      panels: [loss, sharpness]
      title: ""
      labels: {"gd, lr 0.02": "GD, η = 0.02"}
