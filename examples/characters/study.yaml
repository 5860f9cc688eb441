# A character transformer under a usual recipe.
# snakemake figures/characters.pdf paper_tables/characters.tex --configfile examples/characters/study.yaml
experiments:
  characters:
    data: {name: examples/characters/characters.py:lines, samples: 2048}
    model: examples/characters/characters.py:Transformer
    loss: cross_entropy
    ignore_index: 0
    methods:
      adamw:
        lr: [0.003, 0.03]
        betas: [0.9, 0.95]
        weight_decay: 0.1
        warmup_steps: 30
        schedule: cosine
        final_factor: 0.1
        clip: 1.0
    batch_size: 32
    steps: 300
    seeds: [0, 1, 2]
    probes:
      effective_sharpness: {every: 30, at: [-1], samples: 128, tol: 1e-2}
    figure:
      panels: [loss, effective_sharpness, stability]
