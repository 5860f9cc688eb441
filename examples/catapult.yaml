# The catapult of Lewkowycz et al. (2020): rates above 2/λ₀ that still train.
# snakemake figures/catapult.pdf --configfile examples/catapult.yaml
experiments:
  catapult:
    data: {name: digits, samples: 100}
    model: {name: mlp, depth: 2, width: [32, 64, 128, 256, 512, 1024], activation: relu}
    loss: half_squares_mean
    methods:
      gd: {lr: {log10: [-2.2, 0.8], points: 16}}
    steps: 400
    seeds: [0, 1, 2]
    probes:
      sharpness: {every: 50, tol: 1e-3}
      stability: {every: 100, tol: 1e-3}
    figure:
      panel_height: 2.2
