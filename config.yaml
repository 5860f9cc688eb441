# Every seed, grid and size. docs/workflow.md lists the keys.
#
# An experiment runs each of its problems × methods × seeds. Within `data`, `model` and a method,
# a list or a {log10, points} range gives one run per value.

problems:
  dln_main: &dln # 820 parameters
    data: {name: linear_teacher, features: 20, depth: 3, samples: 500}
    model: &three_layers {name: mlp, depth: 3, activation: identity, bias: false}
    loss: mse
    precision: float64
  dln_small: # 110 parameters
    <<: *dln
    data: {name: linear_teacher, features: 10, depth: 2, samples: 200}
    model: {<<: *three_layers, depth: 2}
  dln_scaling: # 55 to 3,240 parameters
    <<: *dln
    data: {name: linear_teacher, features: [5, 10, 15, 20, 30, 40], depth: 3, samples: 200}
  dln_alignment: # 820 and 1,830 parameters
    <<: *dln
    data: {name: linear_teacher, features: [20, 30], depth: 3, samples: 200}
  dln_small_deeper: # where the GD curve of the paper's Fig. 5 comes from
    <<: *dln
    data: {name: linear_teacher, features: 10, depth: 3, samples: 200}
  dln_main_redrawn: # where the SP-GD run of the paper's Fig. 8 starts
    <<: *dln
    model: {<<: *three_layers, draw: 2}
  mnist: # 50,890 parameters
    data: {name: mnist, samples: 2000}
    model: {name: mlp, depth: 2, width: 64, activation: tanh}
    loss: cross_entropy
  cifar: &cifar # 11,173,962 parameters
    data: {name: cifar10, samples: 50000}
    model: {name: resnet18}
    loss: cross_entropy
  cifar_validation: # give this to cifar_screen and cifar_period to select without the test set
    <<: *cifar
    data: {name: cifar10, samples: 45000, validation: true, test_samples: 5000}
  cifar_reduced: &cifar_reduced # 176,402 parameters
    <<: *cifar
    data: {name: cifar10, samples: 2000, test_samples: 1000}
    model: {name: resnet18, width: 8}
  cifar_reduced_validation:
    <<: *cifar_reduced
    data: {name: cifar10, samples: 2000, validation: true, test_samples: 1000}
  cifar_brief:
    <<: *cifar
    data: {name: cifar10, samples: 1024, test_samples: 500}

experiments:
  edge: # Fig. 2
    problems: dln_main
    methods:
      gd: {lr: [0.05, 0.1, 0.2, 0.5, 1.0]}
      gd_large_steps: {name: gd, lr: [1.367, 2.5, 3.0]}
    steps: 200
    seeds: [42]
    probes:
      sharpness: {every: 1}

  regression: # Fig. 3, Table IV, §5.14
    problems: dln_main
    methods:
      gd: &gd {lr: 0.1}
      adam: {lr: 0.1}
      custom_kfac: {name: spgd, lr: 0.1, damping: 1e-2} # what the paper's "custom K-FAC" computes
      cosine_gd: {name: gd, lr: 0.1, schedule: cosine}
      spgd: &spgd {lr: 0.1, damping: 1e-3}
      block_fisher: {name: natural_gradient, fisher: block_fisher, lr: 0.1, damping: 1e-2}
    steps: 150
    seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
    probes:
      sharpness: {every: 1, only: [gd, spgd]}
      effective_sharpness: {every: 1, only: spgd}
      reruns: {only: [gd, adam, custom_kfac, cosine_gd, spgd]}

  bound_trace: # Fig. 4, §5.4
    problems: dln_small
    methods: {gd: *gd}
    steps: 100
    seeds: [42]
    probes:
      bounds: {every: 5, damping: 1e-3, tol: 1e-6}
      true_fisher_bounds: {name: bounds, fisher: gauss_newton, every: 5, damping: 1e-3, tol: 1e-6}
      spectral_bounds: {every: 5, damping: 1e-3}

  full_fisher: # Fig. 5
    problems: dln_small
    methods:
      gd: *gd
      spgd: *spgd
      ngd_empirical: {name: natural_gradient, fisher: empirical_fisher, lr: 0.1, damping: 1e-3}
      ngd_gauss_newton: {name: natural_gradient, fisher: gauss_newton, lr: 0.1, damping: 1e-3}
    steps: 100
    seeds: [0, 1, 2, 3, 4]
    probes:
      sharpness: {every: 1}
      effective_sharpness: {every: 1}

  full_fisher_baseline: # Fig. 5
    problems: dln_small_deeper
    methods: {gd: *gd}
    steps: 100
    seeds: [0, 1, 2, 3, 4]

  damping: # Fig. 6, §5.7
    problems: dln_main
    methods:
      spgd: {lr: 0.1, damping: [1e-4, 1e-3, 1e-2, 1e-1]}
    steps: 150
    seeds: [0, 1, 2, 3, 4]
    probes:
      reruns:

  phase: # Fig. 7
    problems: dln_main
    methods:
      gd: {lr: &step_sizes {log10: [-2, 0.3], points: 15}}
      spgd: {lr: *step_sizes, damping: 1e-3}
    steps: 100
    seeds: [42]
    probes:
      reruns: {only: spgd}

  spectrum: # Fig. 8, §5.9
    problems: [dln_main, dln_main_redrawn]
    methods: {gd: *gd, spgd: *spgd}
    steps: 50
    seeds: [42]
    probes:
      hessian: {name: spectrum, of: hessian}
      weights: {name: spectrum, of: weights}
      reruns: {repeat: [hessian]}

  mnist: # Fig. 9, §5.10
    problems: mnist
    methods:
      gd: {lr: [0.005, 0.01, 0.05]}
      spgd: {lr: 0.01, damping: 1e-3}
    steps: 200
    seeds: [0, 1, 2, 3, 4]
    probes:
      accuracy: {every: 5, at: [-1]}
      sharpness: {every: 10, tol: 1e-3}
      effective_sharpness: {every: 10, tol: 1e-3, only: spgd}

  mnist_timed: # §5.10 and §5.14, the time-matched comparison
    problems: mnist
    methods:
      gd: {lr: 0.01}
      spgd: {lr: 0.01, damping: 1e-3}
    steps: 200
    seeds: [42]
    probes:
      accuracy: {every: 1}

  approximations: # Fig. 10, §5.11
    problems: dln_main
    methods:
      diagonal: {name: natural_gradient, fisher: diagonal_fisher, lr: 0.1, damping: 1e-3, clip: 1}
      diagonal_unclipped: {name: natural_gradient, fisher: diagonal_fisher, lr: 0.1, damping: 1e-3}
      kfac: {lr: 0.1, damping: 1e-3, period: [1, 10, 50]}
    steps: 150
    seeds: [0, 1, 2, 3, 4]
    probes:
      sharpness: {every: 1}
      reruns: {only: diagonal}

  scaling: # Fig. 11, Table V
    problems: dln_scaling
    methods: {gd: *gd}
    steps: 50
    seeds: [0, 1, 2, 3, 4]
    probes:
      bounds: {damping: 1e-3, tol: 1e-6}

  alignment: # Fig. 13, Table VII
    problems: [dln_small, dln_alignment]
    methods: {gd: *gd}
    steps: 50
    seeds: [0, 1, 2, 3, 4]
    probes:
      bounds: {damping: 1e-3, tol: 1e-6}
      spectral_bounds: {damping: 1e-3}

  damping_sweep: # Fig. 14, §5.16
    problems: dln_main
    methods:
      spgd: {lr: 0.1, damping: {log10: [-5, 0], points: 20}}
    steps: 150
    seeds: [0, 1, 2, 3, 4]

  damping_rule: # §5.16, the Fisher's spectrum at the start
    problems: dln_main
    methods: {gd: *gd}
    steps: 1
    seeds: [42]
    probes:
      fisher: {name: spectrum, of: empirical_fisher, at: [0]}

  cifar_screen: &screen # Table VIII
    <<: &paper_size
      problems: cifar
      batch_size: 256
      seeds: [42]
      device: cuda
      resources: {mem_mb: 12000, runtime: 180}
    methods:
      kfac:
        <<: &kfac {name: kfac, period: 10, momentum: 0.9, weight_decay: 5e-4, clip: 1}
        lr: [0.01, 0.05, 0.1]
        damping: [0.001, 0.01, 0.05]
    epochs: 5
    probes:
      accuracy: &each_epoch {every: 1, unit: epoch}

  cifar_period: # Table VIII: the winner, at the update period that the paper says fails
    <<: *screen
    methods:
      kfac:
        <<: *kfac
        period: 50
        select: &winner {from: cifar_screen, metric: accuracy.accuracy, goal: max, over: [lr, damping]}

  cifar_final: # Fig. 12, Table VI
    <<: *paper_size
    methods: &final_methods
      kfac: {<<: *kfac, select: *winner}
      sgd: &sgd {name: gd, lr: 0.1, momentum: 0.9, weight_decay: 5e-4}
      sgd_cosine: {<<: *sgd, schedule: cosine, warmup: 0.2}
      sgd_clipped: {<<: *sgd, clip: 1}
    epochs: 25
    probes:
      accuracy: *each_epoch
      sharpness: &paper_sharpness {<<: *each_epoch, mode: eval, samples: 64, tol: 1e-2}
      effective_sharpness: &own_edge {<<: *each_epoch, mode: train, samples: 256, tol: 1e-2, raw: true}
      bounds: &few_bounds {<<: *paper_sharpness, every: null, at: [1, 5, 25], damping: 1e-3, only: kfac}

  cifar_screen_reduced: &screen_reduced
    <<: # the first of these takes precedence
      - &reduced_size
        problems: cifar_reduced
        batch_size: 128
        seeds: [42]
        device: cpu
        resources: {mem_mb: 2000, runtime: 30}
      - *screen

  cifar_period_reduced:
    <<: *screen_reduced
    methods:
      kfac: {<<: *kfac, period: 50, select: &winner_reduced {<<: *winner, from: cifar_screen_reduced}}

  cifar_final_reduced:
    <<: *reduced_size
    methods:
      <<: *final_methods
      kfac: {<<: *kfac, select: *winner_reduced}
    epochs: 25
    probes:
      accuracy: *each_epoch
      sharpness: *paper_sharpness
      effective_sharpness: {<<: *own_edge, samples: 64}
      bounds: *few_bounds

  resnet18: # ext_resnet18: the full-width network, briefly, on a CPU
    problems: cifar_brief
    methods:
      kfac: {<<: *kfac, lr: 0.1, damping: 1e-3}
    batch_size: 64
    epochs: 3
    seeds: [42]
    resources: {mem_mb: 12000, runtime: 90}
    probes:
      accuracy: *each_epoch
      bounds:
        <<: &last_update {at: [-1], samples: 64, tol: 1e-2}
        mode: eval
        damping: 1e-3
      kfac_train: {<<: *last_update, name: effective_sharpness, mode: train, raw: true}
      kfac_eval: {<<: *last_update, name: effective_sharpness, mode: eval, raw: true}

# Whether CUDA jobs may be scheduled. The gpu and slurm profiles turn it on.
cuda: false

downloads:
  attempts: 3
  timeout: 30 # seconds
  mirrors:
    mnist:
      - https://ossci-datasets.s3.amazonaws.com/mnist
      - https://storage.googleapis.com/cvdf-datasets/mnist
    cifar10:
      - https://www.cs.toronto.edu/~kriz
