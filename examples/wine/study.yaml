# python examples/wine/write_csv.py
# snakemake figures/wine.pdf paper_tables/wine.tex --configfile examples/wine/study.yaml
experiments:
  wine:
    data: {path: examples/wine/wine.csv, target: cultivar}
    model: examples/wine/my_models.py:make_net
    loss: cross_entropy
    methods:
      gd: {lr: [0.5, 8]}
      adam: {lr: 0.01}
      kfac: {lr: 0.1, damping: 0.1}
    steps: 100
    seeds: [0, 1, 2, 3, 4, 5, 6, 7]
