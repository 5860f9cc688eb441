# What the effective-sharpness paper prints about MNIST. Only the claims table reads this.
paper: sharpness

settings:
  mnist:
    - &gd
      data.samples: 2000
      model.width: 64
      method: gd
      lr: [0.005, 0.01, 0.05]
      steps: 200
      seed: [0, 1, 2, 3, 4]
    - &spgd {<<: *gd, method: spgd, lr: 0.01, damping: 0.001}
  mnist_timed:
    - {<<: *gd, lr: 0.01, seed: 42}
    - {<<: *spgd, seed: 42}

claims:
  mnist_gd_0005:
    location: "§5.10, Fig. 9"
    claim: "Test accuracy (%) of GD at η = 0.005"
    printed: "65.4 ± 1.3"
    measure: summary
    arguments: {method: gd, lr: 0.005, columns: [percent_mean, percent_sd]}
  mnist_gd_001:
    location: "§5.10, Fig. 9"
    claim: "Test accuracy (%) of GD at η = 0.01"
    printed: "72.2 ± 0.5"
    measure: summary
    arguments: {method: gd, lr: 0.01, columns: [percent_mean, percent_sd]}
  mnist_gd_005:
    location: "§5.10, Fig. 9"
    claim: "Test accuracy (%) of GD at η = 0.05"
    printed: "85.8 ± 0.3"
    measure: summary
    arguments: {method: gd, lr: 0.05, columns: [percent_mean, percent_sd]}
  mnist_spgd_001:
    location: "§5.10, Fig. 9"
    claim: "Test accuracy (%) of SP-GD at η = 0.01"
    printed: "88.9 ± 0.2"
    measure: summary
    arguments: {method: spgd, lr: 0.01, columns: [percent_mean, percent_sd]}
  mnist_params:
    location: "Table III"
    claim: "The network's parameters"
    printed: "50890"
    measure: summary
    arguments: {method: spgd, lr: 0.01, columns: [params]}
    expect: "= 50890"
  mnist_lead:
    location: "§5.10"
    claim: "SP-GD's lead over GD at η = 0.01, in points"
    printed: "16.7"
    measure: summary
    arguments: {method: gd, lr: 0.01, columns: [spgd_lead]}
  mnist_t_test:
    location: "§5.10"
    claim: "p of the paired t-test for that lead"
    printed: "< 0.01"
    measure: summary
    arguments: {method: gd, lr: 0.01, columns: [p]}
  mnist_lead_large_step:
    location: "§5.10"
    claim: "SP-GD's lead over GD at η = 0.05, in points"
    printed: "3.1"
    measure: summary
    arguments: {method: gd, lr: 0.05, columns: [spgd_lead]}
  fig9_loss:
    location: "Fig. 9"
    claim: "At η = 0.01, SP-GD's loss falls faster than GD's"
    printed: "faster"
    measure: loss_ratio
    arguments: {gd_lr: 0.01}
    expect: "< 1"
    quantity: "the ratio of mean final losses"
  fig9_spgd_bounded:
    location: "Fig. 9"
    claim: "SP-GD's sharpness does not diverge"
    printed: "bounded"
    measure: spgd_peak
    expect: "< 400"
    quantity: "the peak of the mean λ_max(H)/(‖g‖² + γ), against twice 2/η"
  fig9_excursions:
    location: "Fig. 9"
    claim: "GD has larger excursions of sharpness at the larger step"
    printed: "larger"
    measure: excursion_ratio
    arguments: {rates: [0.05, 0.01]}
    expect: "> 1"
    quantity: "the range of GD's mean λ_max(H) at η = 0.05 over that at 0.01"
    note: "The caption does not say than what. They are far smaller than those of SP-GD's curve."
  timed_accuracy:
    location: "§5.10"
    claim: "Accuracy (%) of GD and SP-GD at equal time"
    printed: "69.9, 87.1"
    measure: timed
    arguments: {column: percent, methods: [gd, spgd]}
    not_run: "the paper's subset and timings come from a GPU; the CPU's counterpart is shown"
  timed_lead_size:
    location: "§5.10"
    claim: "SP-GD's lead at equal time, in points"
    printed: "17.2"
    measure: timed_lead
    not_run: "the paper's subset and timings come from a GPU; the CPU's counterpart is shown"
  timed_overhead:
    location: "§5.10, §5.14"
    claim: "SP-GD's cost per step relative to GD"
    printed: "1.02×"
    measure: timed
    arguments: {column: relative_cost, methods: [spgd]}
    not_run: "the paper's subset and timings come from a GPU; the CPU's counterpart is shown"
  timed_steps:
    location: "§5.10, §5.14"
    claim: "SP-GD's steps in the time of GD's 200"
    printed: "195"
    measure: timed
    arguments: {column: step, methods: [spgd]}
    not_run: "the paper's subset and timings come from a GPU; the CPU's counterpart is shown"
  timed_lead:
    location: "§5.10"
    claim: "SP-GD keeps its lead at equal time"
    printed: "keeps it"
    measure: timed_lead
    expect: "> 0"
    quantity: "the lead in points, at equal CPU time"
  timed_five_steps:
    location: "§5.14"
    claim: "SP-GD is as accurate after 195 steps as after 200"
    printed: "87.1% at both"
    measure: accuracy_gain
    arguments: {steps: [195, 200]}
    expect: "< 0.1"
    quantity: "the points gained in those steps"
    note: "The subset of images is another than the paper's."
    cause: code_and_text
