# What the effective-sharpness paper prints about training linear networks. Only the claims table
# reads this.
paper: sharpness

settings:
  edge:
    - &main
      data.features: 20
      data.depth: 3
      model.depth: 3
      data.samples: 500
      method: gd
      lr: [0.05, 0.1, 0.2, 0.5, 1.0]
      steps: 200
      seed: 42
  regression:
    - &ten_seeds
      <<: *main
      method: [gd, adam, cosine_gd]
      lr: 0.1
      steps: 150
      seed: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
    - {<<: *ten_seeds, method: spgd, damping: 0.001}
    - {<<: *ten_seeds, method: [custom_kfac, block_fisher], damping: 0.01}
  damping:
    - &five_seeds
      <<: *ten_seeds
      method: spgd
      damping: [0.0001, 0.001, 0.01, 0.1]
      seed: [0, 1, 2, 3, 4]
  approximations:
    - {<<: *five_seeds, method: [diagonal, diagonal_unclipped], damping: 0.001}
    - {<<: *five_seeds, method: kfac, damping: 0.001, period: [1, 50]}
  damping_sweep:
    - {<<: *five_seeds, damping: {log10: [-5, 0], points: 20}}
  full_fisher:
    - &small
      <<: *five_seeds
      data.features: 10
      data.depth: 2
      model.depth: 2
      data.samples: 200
      method: [spgd, ngd_empirical, ngd_gauss_newton]
      damping: 0.001
      steps: 100
    - {<<: *small, method: gd, damping: null}
  phase:
    - &phase {<<: *main, lr: {log10: [-2, 0.3], points: 15}, steps: 100}
    - {<<: *phase, method: spgd, damping: 0.001}
  spectrum:
    - &spectrum {<<: *main, lr: 0.1, steps: 50, model.draw: 1}
    - {<<: *spectrum, method: spgd, damping: 0.001, model.draw: [1, 2]}
  damping_rule:
    - {<<: *main, lr: 0.1, steps: 1}

claims:
  fig2_saturation:
    location: "§5.2, Fig. 2"
    claim: "At η = 0.2, 0.5 and 1 sharpness saturates at 2/η"
    printed: "saturates"
    measure: edge_proximity
    arguments: {rates: [0.2, 0.5, 1.0]}
    expect: "> 0.9, > 0.9, > 0.9"
    quantity: "final λ_max(H) over 2/η"
    note: "Fig. 2 adds larger steps for comparison."
  fig2_oscillation:
    location: "§5.2, Fig. 2"
    claim: "At η = 0.2, 0.5 and 1 the loss oscillates"
    printed: "oscillates"
    measure: loss_rises
    arguments: {experiment: edge, rates: [0.2, 0.5, 1.0]}
    expect: "> 0, > 0, > 0"
    quantity: "steps at which the loss rose, above 1e-20"
  fig2_smooth:
    location: "§5.2"
    claim: "At η = 0.05 training converges smoothly"
    printed: "smooth"
    measure: loss_rises
    arguments: {experiment: edge, rates: [0.05]}
    expect: "= 0"
    quantity: "steps at which the loss rose"
  fig3_gd_monotonic:
    location: "Fig. 3"
    claim: "GD converges monotonically"
    printed: "monotonic"
    measure: loss_rises
    arguments: {experiment: regression, rates: [0.1]}
    expect: "= 0"
    quantity: "steps at which the loss rose, over all seeds"
  fig3_gd_sharpness:
    location: "Fig. 3"
    claim: "GD's sharpness approaches 2/η"
    printed: "20"
    measure: gd_sharpness
    tolerance: 0.1
    quantity: "mean final λ_max(H)"
  fig3_spgd_converges:
    location: "Fig. 3"
    claim: "SP-GD converges, slowly"
    printed: "converges"
    measure: spgd_progress
    expect: "< 1"
    reruns: true
    quantity: "median final loss over median starting loss"
  fig3_spgd_spikes:
    location: "Fig. 3"
    claim: "SP-GD's sharpness stays bounded, with spikes to about 100"
    printed: "about 100"
    measure: spgd_peak
    expect: "< 200"
    quantity: "the highest λ_max(H)/(‖g‖² + γ) of any seed"
  table4_gd:
    location: "Table IV"
    claim: "GD: median final loss and quartiles"
    printed: "< 1e-4 [< 1e-4, < 1e-4]"
    measure: table4
    arguments: {method: gd, columns: [median, q1, q3]}
    reruns: true
  table4_gd_d:
    location: "Table IV"
    claim: "GD: Cohen's d against SP-GD"
    printed: "-1.14"
    measure: table4
    arguments: {method: gd, columns: [cohens_d]}
    reruns: true
  table4_gd_p:
    location: "Table IV"
    claim: "GD: Wilcoxon p against SP-GD"
    printed: "0.002"
    measure: table4
    arguments: {method: gd, columns: [p]}
    reruns: true
  table4_gd_significant:
    location: "Table IV"
    claim: "GD differs significantly from SP-GD"
    printed: "yes"
    measure: table4
    arguments: {method: gd, columns: [p]}
    expect: "< 0.0125"
    reruns: true
    quantity: "p"
  table4_adam:
    location: "Table IV"
    claim: "Adam: median final loss and quartiles"
    printed: "< 1e-4 [< 1e-4, < 1e-4]"
    measure: table4
    arguments: {method: adam, columns: [median, q1, q3]}
    reruns: true
  table4_adam_d:
    location: "Table IV"
    claim: "Adam: Cohen's d against SP-GD"
    printed: "-1.14"
    measure: table4
    arguments: {method: adam, columns: [cohens_d]}
    reruns: true
  table4_adam_p:
    location: "Table IV"
    claim: "Adam: Wilcoxon p against SP-GD"
    printed: "0.002"
    measure: table4
    arguments: {method: adam, columns: [p]}
    reruns: true
  table4_adam_significant:
    location: "Table IV"
    claim: "Adam differs significantly from SP-GD"
    printed: "yes"
    measure: table4
    arguments: {method: adam, columns: [p]}
    expect: "< 0.0125"
    reruns: true
    quantity: "p"
  table4_custom_kfac:
    location: "Table IV"
    claim: "\"Custom K-FAC\": median final loss and quartiles"
    printed: "0.025 [0.002, 0.027]"
    measure: table4
    arguments: {method: custom_kfac, columns: [median, q1, q3]}
    reruns: true
    note: "The printed row is SP-GD with γ = 0.01."
  table4_custom_kfac_d:
    location: "Table IV"
    claim: "\"Custom K-FAC\": Cohen's d against SP-GD"
    printed: "-1.11"
    measure: table4
    arguments: {method: custom_kfac, columns: [cohens_d]}
    reruns: true
  table4_custom_kfac_p:
    location: "Table IV"
    claim: "\"Custom K-FAC\": Wilcoxon p against SP-GD"
    printed: "0.037"
    measure: table4
    arguments: {method: custom_kfac, columns: [p]}
    reruns: true
  table4_custom_kfac_significant:
    location: "Table IV"
    claim: "\"Custom K-FAC\" differs significantly from SP-GD"
    printed: "no"
    measure: table4
    arguments: {method: custom_kfac, columns: [p]}
    expect: "≥ 0.0125"
    reruns: true
    quantity: "p"
  table4_cosine_gd:
    location: "Table IV"
    claim: "Cosine GD: median final loss and quartiles"
    printed: "0.001 [< 1e-4, 0.001]"
    measure: table4
    arguments: {method: cosine_gd, columns: [median, q1, q3]}
    reruns: true
  table4_cosine_gd_d:
    location: "Table IV"
    claim: "Cosine GD: Cohen's d against SP-GD"
    printed: "-1.14"
    measure: table4
    arguments: {method: cosine_gd, columns: [cohens_d]}
    reruns: true
  table4_cosine_gd_p:
    location: "Table IV"
    claim: "Cosine GD: Wilcoxon p against SP-GD"
    printed: "0.002"
    measure: table4
    arguments: {method: cosine_gd, columns: [p]}
    reruns: true
  table4_cosine_gd_significant:
    location: "Table IV"
    claim: "Cosine GD differs significantly from SP-GD"
    printed: "yes"
    measure: table4
    arguments: {method: cosine_gd, columns: [p]}
    expect: "< 0.0125"
    reruns: true
    quantity: "p"
  table4_spgd:
    location: "Table IV"
    claim: "SP-GD: median final loss and quartiles"
    printed: "0.208 [0.013, 1.203]"
    measure: table4
    arguments: {method: spgd, columns: [median, q1, q3]}
    reruns: true
  table4_spgd_mean:
    location: "§5.6"
    claim: "SP-GD: mean ± s.d. of the final loss"
    printed: "0.646 ± 0.761"
    measure: table4
    arguments: {method: spgd, columns: [mean, sd]}
    reruns: true
  table4_block_fisher:
    location: "Table IV, §5.11"
    claim: "An exact block-diagonal Fisher, as the text describes that row, stalls far above GD"
    printed: "0.025"
    measure: table4
    arguments: {method: block_fisher, columns: [median]}
    expect: "> 1e-3"
    quantity: "median final loss with exact per-layer blocks of F"
  fig5_ngd_comparable:
    location: "§5.5, Fig. 5"
    claim: "Full-Fisher NGD converges comparably to GD"
    printed: "comparable"
    measure: loss_ratio
    arguments: {of: {experiment: full_fisher, method: ngd_empirical}, to: {experiment: full_fisher, method: gd}}
    expect: "< 10"
    quantity: "NGD's mean final loss over GD's, on the same problem"
    note: "The paper's GD curve belongs to a deeper network."
  fig5_spgd_stalls:
    location: "§5.5, Fig. 5"
    claim: "SP-GD ends at a suboptimal loss"
    printed: "suboptimal"
    measure: loss_ratio
    arguments: {of: {experiment: full_fisher, method: spgd}, to: {experiment: full_fisher, method: gd}}
    expect: "> 10"
    quantity: "SP-GD's mean final loss over GD's"
  fig5_ngd_stable:
    location: "§4.4, Fig. 5"
    claim: "NGD's effective sharpness stays within the stable range"
    printed: "bounded"
    measure: own_edge
    arguments: {method: ngd_empirical}
    expect: "< 2"
    quantity: "median η·S_eff along NGD's own run, empirical Fisher"
    note: "The paper's curve is the raw λ_max(H)."
  fig5_true_fisher_stable:
    location: "§4.4"
    claim: "With G = F, natural gradient stays within the stable range"
    printed: "bounded"
    measure: own_edge
    arguments: {method: ngd_gauss_newton}
    expect: "< 2"
    quantity: "median η·S_eff along NGD's own run, with G"
  damping_1em4:
    location: "§5.7"
    claim: "SP-GD's final loss at γ = 1e-4"
    printed: "0.488 ± 0.590"
    measure: final_loss
    arguments: {experiment: damping, damping: 0.0001, sd: true}
    reruns: true
  damping_1em3:
    location: "§5.7"
    claim: "SP-GD's final loss at γ = 1e-3"
    printed: "0.540 ± 0.862"
    measure: final_loss
    arguments: {experiment: damping, damping: 0.001, sd: true}
    reruns: true
  damping_1em2:
    location: "§5.7"
    claim: "SP-GD's final loss at γ = 1e-2"
    printed: "0.012 ± 0.013"
    measure: final_loss
    arguments: {experiment: damping, damping: 0.01, sd: true}
    reruns: true
  damping_1em1:
    location: "§5.7"
    claim: "SP-GD's final loss at γ = 0.1"
    printed: "< 1e-4"
    measure: final_loss
    arguments: {experiment: damping, damping: 0.1}
    reruns: true
  fig6_recovers_gd:
    location: "Fig. 6"
    claim: "γ = 0.1 recovers convergence close to GD's"
    printed: "close to GD"
    measure: loss_ratio
    arguments: {of: {experiment: damping, damping: 0.1}, to: {experiment: regression, method: gd}}
    expect: "< 10"
    reruns: true
    quantity: "the ratio of mean final losses"
  fig7_gd_transition:
    location: "§5.8, Fig. 7"
    claim: "GD's convergence degrades abruptly above η ≈ 0.5"
    printed: "degrades"
    measure: gd_score_change
    arguments: {critical: 0.5}
    expect: "< 0"
    quantity: "median score above 0.5 less the median below"
  fig7_spgd_stable:
    location: "§5.8, Fig. 7"
    claim: "SP-GD converges moderately at every step size"
    printed: "every step size"
    measure: spgd_failures
    expect: "= 0"
    reruns: true
    quantity: "step sizes, of 15, at which it ends above its starting loss"
  fig8_spread:
    location: "Fig. 8"
    claim: "GD's spectrum is wider than SP-GD's"
    printed: "wider"
    measure: spread_ratio
    arguments: {spgd_problem: dln_main_redrawn}
    expect: "> 1"
    reruns: true
    quantity: "the ratio of the spectra's widths, from different weights as in the paper"
  fig8_spread_same_start:
    location: "Fig. 8"
    claim: "The same, from equal weights"
    printed: "wider"
    measure: spread_ratio
    arguments: {spgd_problem: dln_main}
    expect: "> 1"
    reruns: true
    quantity: "the ratio of the spectra's widths"
  spectrum_association:
    location: "§5.9"
    claim: "Hessian eigenvalues rise with the weights' singular values"
    printed: "positive"
    measure: association
    expect: "> 0"
    quantity: "Pearson's r"
    not_run: "both lists are sorted, so the paper's test cannot come out negative"
  diagonal_loss:
    location: "§5.11, Fig. 10"
    claim: "The diagonal Fisher's final loss"
    printed: "0.0017"
    measure: final_loss
    arguments: {experiment: approximations, method: diagonal}
    reruns: true
    quantity: "the mean, with the direction clipped to norm 1"
  diagonal_unclipped:
    location: "§5.11"
    claim: "The same, without clipping, as the text describes the method"
    printed: "0.0017"
    measure: final_loss
    arguments: {experiment: approximations, method: diagonal_unclipped}
    expect: "< 0.017"
    quantity: "the mean"
  diagonal_gain:
    location: "§5.11, Fig. 10"
    claim: "The diagonal beats the scalar approximation by two orders of magnitude"
    printed: "two orders"
    measure: diagonal_gain
    expect: "> 32"
    reruns: true
    quantity: "SP-GD's median over the clipped diagonal's mean"
  kfac_period_50:
    location: "§5.11, Fig. 10"
    claim: "K-FAC with an update period of 50 diverges"
    printed: "> 1e10"
    measure: final_loss
    arguments: {experiment: approximations, method: kfac, period: 50}
    quantity: "the mean final loss"
  kfac_period_1:
    location: "Tables III and IV"
    claim: "K-FAC diverges at Table III's settings, with an update at every step"
    printed: "diverges"
    measure: diverged_seeds
    arguments: {method: kfac, period: 1}
    expect: "> 0"
    quantity: "seeds, of 5, that diverged"
  iteration_time:
    location: "§5.14"
    claim: "Seconds per iteration on the linear network"
    printed: "0.04"
    measure: iteration_time
    quantity: "CPU seconds of a GD update and a sharpness solve here"
    not_run: "the value belongs to the authors' code and machine"
  sweep_converges:
    location: "§5.16"
    claim: "SP-GD converges for γ ≥ 0.05"
    printed: "< 1e-3"
    measure: swept_loss
    arguments: {dampings: damping >= 0.05, statistic: max}
    quantity: "the largest mean final loss there"
  sweep_poor:
    location: "§5.16, Fig. 14"
    claim: "SP-GD converges poorly for γ < 1e-3"
    printed: "poor"
    measure: swept_loss
    arguments: {dampings: damping < 0.001, statistic: min}
    expect: "> 1e-3"
    quantity: "the smallest mean final loss there"
  sweep_range:
    location: "§5.16, Fig. 14"
    claim: "The final loss for γ from about 0.09 to 0.5"
    printed: "< 1e-4"
    measure: swept_loss
    arguments: {dampings: 0.085 <= damping < 0.55, statistic: max}
    quantity: "the largest mean final loss there"
  damping_rule:
    location: "§5.16, Appendix A"
    claim: "γ ≈ 0.1·μ_median(F) lands in that range"
    printed: "validated"
    measure: suggested_damping
    expect: "≥ 0.09"
    quantity: "the rule on F's non-zero eigenvalues at the start"
    note: "The median of all eigenvalues is zero up to rounding."
  suite_time:
    location: "Appendix A"
    claim: "The CPU experiments take 4–6 hours"
    printed: "4–6 h"
    not_run: "it concerns the authors' code and machine"
