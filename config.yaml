# Your settings and your studies. The manual's page on the config lists every key.

# Whether CUDA jobs may be scheduled. The gpu and slurm profiles turn it on.
cuda: false
# When a result in results/archive/ is used in place of its run: auto, always or never.
archive: auto

downloads:
  attempts: 3
  timeout: 30 # seconds
  mirrors:
    mnist:
      - https://ossci-datasets.s3.amazonaws.com/mnist
      - https://storage.googleapis.com/cvdf-datasets/mnist
    cifar10:
      - https://www.cs.toronto.edu/~kriz

# Each experiment below is a study of your own. It runs every method with every seed, and gives
# figures/NAME.pdf and paper_tables/NAME.tex. `snakemake studies` builds them all. For example:
#
#   wine:
#     data: {path: examples/wine/wine.csv, target: cultivar}
#     model: examples/wine/my_models.py:make_net
#     loss: cross_entropy
#     methods:
#       gd: {lr: [0.5, 8]} # a list gives one run for each value
#       adam: {lr: 0.01}
#     steps: 100
#     seeds: [0, 1, 2]
#
# The papers' experiments come with effsharp, and `effsharp doctor` says where. To change one,
# give its name and only the keys that differ:
#
#   scaling: {seeds: [0, 1, 2, 3, 4, 5, 6]}
experiments:
