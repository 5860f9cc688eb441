# What the effective-sharpness paper prints about its bounds. Only the claims table reads this.
paper: sharpness

settings:
  bound_trace:
    - &small
      data.features: 10
      data.depth: 2
      model.depth: 2
      data.samples: 200
      optimizer: gd
      lr: 0.1
      bounds.damping: 0.001
      bounds.every: 5
      steps: 100
      seed: 42
  scaling:
    - &scaling
      <<: *small
      data.features: [5, 10, 15, 20, 30, 40]
      data.depth: 3
      model.depth: 3
      bounds.every: null
      steps: 50
      seed: [0, 1, 2, 3, 4]
  alignment:
    - {<<: *scaling, data.features: 10, data.depth: 2, model.depth: 2}
    - {<<: *scaling, data.features: [20, 30]}

claims:
  trace_s_eff:
    location: "§5.4"
    claim: "S_eff at steps 0, 50 and 100"
    printed: "902, 258, 1080"
    measure: at_steps
    arguments: {formula: s_eff, steps: [0, 50, 100]}
  trace_epsilon:
    location: "§5.4"
    claim: "ε at steps 0, 50 and 100"
    printed: "0.90, 0.09, 0.02"
    measure: at_steps
    arguments: {formula: epsilon, steps: [0, 50, 100]}
  trace_delta:
    location: "§5.4"
    claim: "δ at steps 0, 50 and 100"
    printed: "1.16, 1.79, 1.82"
    measure: at_steps
    arguments: {formula: delta, steps: [0, 50, 100]}
  trace_ideal_bound:
    location: "§5.4"
    claim: "Theorem IV.2's bound at steps 0, 50 and 100"
    printed: "905, 96, 25"
    measure: at_steps
    arguments: {formula: ideal_bound, steps: [0, 50, 100]}
  trace_general_bound:
    location: "§5.4"
    claim: "Corollary IV.4's bound at steps 0, 50 and 100"
    printed: "2069, 1881, 1847"
    measure: at_steps
    arguments: {formula: general_bound, steps: [0, 50, 100]}
  trace_delta_range:
    location: "§3.3"
    claim: "The range of δ along training"
    printed: "1.16–1.82"
    measure: trace_range
    arguments: {column: delta}
    quantity: "the least and greatest δ over all checkpoints"
  trace_general_holds:
    location: "§5.4, Fig. 4"
    claim: "Corollary IV.4 holds at every checkpoint"
    printed: "21 of 21"
    measure: checkpoints_where
    arguments: {column: general_holds}
    expect: "= 21"
    quantity: "checkpoints where it holds"
  trace_ideal_fails:
    location: "§5.4"
    claim: "Theorem IV.2's bound is violated at steps 50 and 100"
    printed: "violated"
    measure: at_steps
    arguments: {formula: s_eff / ideal_bound, steps: [50, 100]}
    expect: "> 1, > 1"
    quantity: "S_eff over the bound"
  trace_crossover:
    location: "Fig. 4"
    claim: "S_eff exceeds Theorem IV.2's bound after step 0"
    printed: "after step 0"
    measure: first_failure
    expect: "≤ 5"
    quantity: "the first checkpoint where it does"
  trace_true_fisher:
    location: "Theorem IV.2"
    claim: "The bound holds when G = F"
    printed: "holds"
    measure: checkpoints_where
    arguments: {column: ideal_holds_true_fisher}
    expect: "= 21"
    quantity: "checkpoints where it holds with G as the Fisher"
  trace_epsilon_falls:
    location: "§5.4"
    claim: "ε falls monotonically"
    printed: "monotonic"
    measure: rises
    arguments: {column: epsilon}
    expect: "= 0"
    quantity: "checkpoints at which ε rose"
  trace_delta_dominates:
    location: "§5.4"
    claim: "δ dominates the bound at convergence"
    printed: "dominates"
    measure: at_steps
    arguments: {formula: delta / (delta + epsilon), steps: [100]}
    expect: "> 0.5"
    quantity: "δ/(ε + δ) at step 100"
    note: "The teacher lies in the model class, so this δ is the empirical Fisher vanishing, not misspecification."
  trace_fisher_approaches_g:
    location: "§4.3"
    claim: "G ≈ F improves as the loss falls"
    printed: "improves"
    measure: change
    arguments: {column: delta, steps: [0, 100]}
    expect: "< 1"
    quantity: "δ at step 100 over δ at step 0"
  trace_conditioning:
    location: "§5.4"
    claim: "F grows more ill-conditioned from step 50 to 100"
    printed: "grows"
    measure: change
    arguments: {column: condition_number, steps: [50, 100]}
    expect: "> 1"
    quantity: "κ(F + γI) at step 100 over that at step 50"
  table5_params:
    location: "Table V"
    claim: "Parameter counts"
    printed: "55, 210, 465, 820, 1830, 3240"
    measure: by_size
    arguments: {experiment: scaling, formula: params}
  table5_s_eff_w5:
    location: "Table V"
    claim: "S_eff at width 5"
    printed: "310 ± 150"
    measure: mean_and_sd
    arguments: {experiment: scaling, column: s_eff, params: 55}
  table5_s_eff_w10:
    location: "Table V"
    claim: "S_eff at width 10"
    printed: "587 ± 507"
    measure: mean_and_sd
    arguments: {experiment: scaling, column: s_eff, params: 210}
  table5_s_eff_w15:
    location: "Table V"
    claim: "S_eff at width 15"
    printed: "273 ± 64"
    measure: mean_and_sd
    arguments: {experiment: scaling, column: s_eff, params: 465}
  table5_s_eff_w20:
    location: "Table V"
    claim: "S_eff at width 20"
    printed: "322 ± 194"
    measure: mean_and_sd
    arguments: {experiment: scaling, column: s_eff, params: 820}
  table5_s_eff_w30:
    location: "Table V"
    claim: "S_eff at width 30"
    printed: "357 ± 117"
    measure: mean_and_sd
    arguments: {experiment: scaling, column: s_eff, params: 1830}
  table5_s_eff_w40:
    location: "Table V"
    claim: "S_eff at width 40"
    printed: "464 ± 166"
    measure: mean_and_sd
    arguments: {experiment: scaling, column: s_eff, params: 3240}
  table5_ideal_bound_w5:
    location: "Table V"
    claim: "Theorem IV.2's bound at width 5"
    printed: "1940 ± 280"
    measure: mean_and_sd
    arguments: {experiment: scaling, column: ideal_bound, params: 55}
  table5_ideal_bound_w10:
    location: "Table V"
    claim: "Theorem IV.2's bound at width 10"
    printed: "1850 ± 650"
    measure: mean_and_sd
    arguments: {experiment: scaling, column: ideal_bound, params: 210}
  table5_ideal_bound_w15:
    location: "Table V"
    claim: "Theorem IV.2's bound at width 15"
    printed: "1680 ± 190"
    measure: mean_and_sd
    arguments: {experiment: scaling, column: ideal_bound, params: 465}
  table5_ideal_bound_w20:
    location: "Table V"
    claim: "Theorem IV.2's bound at width 20"
    printed: "2150 ± 480"
    measure: mean_and_sd
    arguments: {experiment: scaling, column: ideal_bound, params: 820}
  table5_ideal_bound_w30:
    location: "Table V"
    claim: "Theorem IV.2's bound at width 30"
    printed: "2120 ± 110"
    measure: mean_and_sd
    arguments: {experiment: scaling, column: ideal_bound, params: 1830}
  table5_ideal_bound_w40:
    location: "Table V"
    claim: "Theorem IV.2's bound at width 40"
    printed: "2250 ± 190"
    measure: mean_and_sd
    arguments: {experiment: scaling, column: ideal_bound, params: 3240}
  table5_general_bound_w5:
    location: "Table V"
    claim: "Corollary IV.4's bound at width 5"
    printed: "2154 ± 316"
    measure: mean_and_sd
    arguments: {experiment: scaling, column: general_bound, params: 55}
  table5_general_bound_w10:
    location: "Table V"
    claim: "Corollary IV.4's bound at width 10"
    printed: "2102 ± 727"
    measure: mean_and_sd
    arguments: {experiment: scaling, column: general_bound, params: 210}
  table5_general_bound_w15:
    location: "Table V"
    claim: "Corollary IV.4's bound at width 15"
    printed: "1897 ± 208"
    measure: mean_and_sd
    arguments: {experiment: scaling, column: general_bound, params: 465}
  table5_general_bound_w20:
    location: "Table V"
    claim: "Corollary IV.4's bound at width 20"
    printed: "2394 ± 539"
    measure: mean_and_sd
    arguments: {experiment: scaling, column: general_bound, params: 820}
  table5_general_bound_w30:
    location: "Table V"
    claim: "Corollary IV.4's bound at width 30"
    printed: "2382 ± 134"
    measure: mean_and_sd
    arguments: {experiment: scaling, column: general_bound, params: 1830}
  table5_general_bound_w40:
    location: "Table V"
    claim: "Corollary IV.4's bound at width 40"
    printed: "2580 ± 220"
    measure: mean_and_sd
    arguments: {experiment: scaling, column: general_bound, params: 3240}
    note: "This row appears to be printed to the nearest ten."
  table5_ideal_holds:
    location: "Table V"
    claim: "Theorem IV.2's bound holds at every width"
    printed: "yes"
    measure: scaling_runs_where
    arguments: {formula: ideal_holds}
    expect: "= 30"
    quantity: "runs, of 30, where it holds"
    note: "The theorem assumes G = F, which the empirical Fisher does not meet."
  table5_general_holds:
    location: "§5.12, Fig. 11"
    claim: "Corollary IV.4 holds in every run"
    printed: "30 of 30"
    measure: scaling_runs_where
    arguments: {formula: general_holds}
    expect: "= 30"
    quantity: "runs where it holds"
  table5_looseness:
    location: "§5.12"
    claim: "S_eff lies this far below Corollary IV.4's bound"
    printed: "1.3–7.1×"
    measure: range_by_size
    arguments: {experiment: scaling, formula: general_bound_mean / s_eff_mean}
    quantity: "the range over widths of mean bound over mean S_eff"
  table5_variability:
    location: "§5.12"
    claim: "Standard deviations are 10–40% of the mean"
    printed: "10–40%"
    measure: range_by_size
    arguments: {experiment: scaling, formula: 100 * s_eff_sd / s_eff_mean}
    expect: "≥ 10 to ≤ 40"
    quantity: "the range over widths, for S_eff, in percent"
  table5_ratio_range:
    location: "§4.3"
    claim: "The range of ε/μ_min in Table V"
    printed: "1778–2483"
    measure: range_by_size
    arguments: {experiment: scaling, formula: ideal_ratio_mean}
    quantity: "the range over widths of the mean"
  table5_step_size:
    location: "§4.3"
    claim: "The worst-case bound implies this step size"
    printed: "0.0008"
    measure: implied_step_size
    quantity: "2 over the largest mean bound of Corollary IV.4"
  fig11_trend:
    location: "§5.12, Fig. 11"
    claim: "The bound does not degrade with size"
    printed: "no degradation"
    measure: trend_p
    expect: "> 0.05"
    quantity: "p of the slope of mean (ε + δ)/μ_min in ln d"
    note: "Six points give a weak test, and the paper says that its range is narrow."
  corollary_tighter:
    location: "§4.4"
    claim: "Corollary IV.4 is tighter than Theorem IV.2"
    printed: "tighter"
    measure: scaling_runs_where
    arguments: {formula: general_bound < ideal_bound}
    expect: "> 0"
    quantity: "runs, of 30, where it is the smaller"
    note: "It is the more general of the two, and adds δ ≥ 0."
  table7_s_eff_d110:
    location: "Table VII"
    claim: "S_eff at 110 parameters"
    printed: "2201 ± 656"
    measure: mean_and_sd
    arguments: {experiment: alignment, column: s_eff, params: 110}
  table7_s_eff_d820:
    location: "Table VII"
    claim: "S_eff at 820 parameters"
    printed: "322 ± 194"
    measure: mean_and_sd
    arguments: {experiment: alignment, column: s_eff, params: 820}
  table7_s_eff_d1830:
    location: "Table VII"
    claim: "S_eff at 1830 parameters"
    printed: "357 ± 117"
    measure: mean_and_sd
    arguments: {experiment: alignment, column: s_eff, params: 1830}
  table7_ideal_bound_d110:
    location: "Table VII"
    claim: "Theorem IV.2's bound, as defined (H − G), at 110 parameters"
    printed: "2756 ± 564"
    measure: mean_and_sd
    arguments: {experiment: alignment, column: ideal_bound, params: 110}
  table7_ideal_bound_d820:
    location: "Table VII"
    claim: "Theorem IV.2's bound, as defined (H − G), at 820 parameters"
    printed: "2271 ± 543"
    measure: mean_and_sd
    arguments: {experiment: alignment, column: ideal_bound, params: 820}
  table7_ideal_bound_d1830:
    location: "Table VII"
    claim: "Theorem IV.2's bound, as defined (H − G), at 1830 parameters"
    printed: "2277 ± 121"
    measure: mean_and_sd
    arguments: {experiment: alignment, column: ideal_bound, params: 1830}
  table7_h_minus_f_d110:
    location: "Table VII"
    claim: "The same column, with H − F as the residual, at 110 parameters"
    printed: "2756 ± 564"
    measure: mean_and_sd
    arguments: {experiment: alignment, column: h_minus_f_upper, params: 110}
  table7_h_minus_f_d820:
    location: "Table VII"
    claim: "The same column, with H − F as the residual, at 820 parameters"
    printed: "2271 ± 543"
    measure: mean_and_sd
    arguments: {experiment: alignment, column: h_minus_f_upper, params: 820}
  table7_h_minus_f_d1830:
    location: "Table VII"
    claim: "The same column, with H − F as the residual, at 1830 parameters"
    printed: "2277 ± 121"
    measure: mean_and_sd
    arguments: {experiment: alignment, column: h_minus_f_upper, params: 1830}
  table7_rayleigh_d110:
    location: "Table VII"
    claim: "The Rayleigh value at 110 parameters"
    printed: "1841 ± 466"
    measure: mean_and_sd
    arguments: {experiment: alignment, column: h_minus_f_rayleigh, params: 110}
    quantity: "on |H − F|, which is not eq. 11 and not a bound in general"
  table7_rayleigh_d820:
    location: "Table VII"
    claim: "The Rayleigh value at 820 parameters"
    printed: "225 ± 173"
    measure: mean_and_sd
    arguments: {experiment: alignment, column: h_minus_f_rayleigh, params: 820}
    quantity: "on |H − F|, which is not eq. 11 and not a bound in general"
  table7_rayleigh_d1830:
    location: "Table VII"
    claim: "The Rayleigh value at 1830 parameters"
    printed: "213 ± 64"
    measure: mean_and_sd
    arguments: {experiment: alignment, column: h_minus_f_rayleigh, params: 1830}
    quantity: "on |H − F|, which is not eq. 11 and not a bound in general"
  table7_looseness:
    location: "Table VII"
    claim: "Looseness, with H − F as the residual"
    printed: "1.3×, 7.1×, 6.4×"
    measure: by_size
    arguments: {experiment: alignment, formula: h_minus_f_looseness}
  headline_looseness:
    location: "Abstract, Fig. 1"
    claim: "Theorem IV.2's bound is loose by this factor"
    printed: "1.3–7.1×"
    measure: range_by_size
    arguments: {experiment: alignment, formula: ideal_looseness}
    quantity: "the range of mean bound over mean S_eff, with H − G as the theorem defines it"
    note: "Below 1, the bound fails."
  fig13_upper:
    location: "Fig. 13"
    claim: "Theorem IV.2's bound lies above S_eff at all three sizes"
    printed: "above"
    measure: by_size
    arguments: {experiment: alignment, formula: ideal_looseness}
    expect: "≥ 1, ≥ 1, ≥ 1"
    quantity: "mean bound over mean S_eff"
  fig13_lower:
    location: "Fig. 13"
    claim: "The Rayleigh bound tracks S_eff from below"
    printed: "close"
    measure: by_size
    arguments: {experiment: alignment, formula: s_eff_mean / rayleigh_lower_mean}
    expect: "< 2, < 2, < 2"
    quantity: "mean S_eff over the mean of the bound's valid form"
  rayleigh_holds:
    location: "Theorem IV.3"
    claim: "The Rayleigh quotient is a lower bound"
    printed: "holds"
    measure: alignment_runs_where
    arguments: {formula: rayleigh_lower <= s_eff}
    expect: "= 15"
    quantity: "runs where the form that survives damping holds"
    note: "Eq. 11 as printed can fail under damping: F = G = 1, Q = 0.1 and γ = 1 give S_eff = 0.55 against 1.05."
  rayleigh_gap_d110:
    location: "§4.3"
    claim: "At 110 parameters the Rayleigh bound is within 1.3× of S_eff"
    printed: "within 1.3×"
    measure: at_size
    arguments: {params: 110, formula: s_eff_mean / rayleigh_lower_mean}
    expect: "≤ 1.3"
  table7_conditioning:
    location: "§4.3, §5.4"
    claim: "κ(F) is about 1e3 in Table VII"
    printed: "about 1e3"
    measure: by_size
    arguments: {experiment: alignment, formula: condition_number_mean}
    expect: "> 100, > 100, > 100"
    quantity: "mean κ(F + γI) at each size"
  converse_trivial:
    location: "§5.15"
    claim: "Q is indefinite, so Proposition IV.6 gives 1.0"
    printed: "all runs"
    measure: alignment_runs_where
    arguments: {formula: residual_min < 0}
    expect: "= 15"
    quantity: "runs where Q has a negative eigenvalue"
  verification_time:
    location: "§5.1"
    claim: "The authors' verification script runs in under 90 seconds"
    printed: "< 90 s"
    not_run: "it concerns the authors' code and machine"
