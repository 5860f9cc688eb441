# Why claims of the effective-sharpness paper differ. A claim names its cause by the key. The title
# fills the column `cause`, and the explanation gives the measurement or derivation that shows it.
causes:
  h_minus_f:
    title: "Table VII takes the residual as H − F, where the text defines it as H − G"
    explanation: >-
      With H − F the printed numbers come back (table7_looseness, and table7_h_minus_f and
      table7_rayleigh at each size), and the upper bound is valid. With H − G, Theorem IV.2's bound
      lies below the mean S_eff, as it may when G ≠ F, and eq. 11 lies lower still. §5.4 mentions
      the same slip in an earlier check. The authors' script has H − G by now (GitHub
      990aa/sbesfpgd, commit bc1979de798c), but the table has the results stored at its commit
      21210bd6c095, when it had H − F.
  table5_column:
    title: "Table V's column for Theorem IV.2 is of unknown origin"
    explanation: >-
      It is neither the bound with H − G, which is 13 to 24 times smaller, nor that with H − F,
      which is larger (2271 against 2150 at width 20). By definition it lies δ/γ below Corollary
      IV.4's column, and δ/γ is 1770 to 2480 where the printed columns are 214 to 330 apart. The
      table's "Yes" rests on it. The theorem itself is not refuted: it assumes G = F.
  fisher_vanishes:
    title: "The empirical Fisher vanishes as the network fits its data"
    explanation: >-
      F = (4/N)Σr_i²J_iJ_iᵀ goes to zero with the residuals r_i, and G does not. So δ rises to ‖G‖,
      κ(F + γI) falls from 2467 to 1.8 along Fig. 4, and natural gradient turns into GD at the
      unstable rate η/γ = 100. With G in place of F it converges (fig5_true_fisher_stable).
  no_edge:
    title: "At the paper's step sizes GD never reaches its edge"
    explanation: >-
      In Fig. 2, λ_max(H) is never above its starting value of 1.96, so it stays below 2/η at every
      η up to 1, and nothing changes at Fig. 7's η = 0.5. In Fig. 3 it ends near 2.3, against
      2/η = 20. The larger steps that fig2 adds do end just under 2/η.
  spgd_unstable:
    title: "SP-GD cannot settle at a small damping"
    explanation: >-
      Near a minimum its step is GD's at the rate η/γ, which is stable only if γ > η·λ_max(H)/2:
      about 0.1 at η = 0.1, where the paper uses 0.001. In Fig. 14 the loss falls below 1e-4 from
      γ = 0.09. The rule of thumb for γ leaves out η and H, and gives too little.
  code_and_text:
    title: "The authors' code computes something other than the text describes"
    explanation: >-
      It plots the raw λ_max(H) as Fig. 5's effective sharpness, clips the diagonal method's
      direction to norm 1, and samples the timed run's accuracy at every twentieth step (GitHub
      990aa/sbesfpgd, commit bc1979de798c). The raw value does stay below 2/η
      (fig5_ngd_raw), and the clipped method does come near the printed loss (diagonal_loss).
  slip:
    title: "Slips of print, on which no conclusion rests"
    explanation: >-
      Corollary IV.4 adds δ ≥ 0 to Theorem IV.2's bound, so it is more general and never tighter.
      Table IV's cosine row is what the measured values give when they are rounded to four
      decimals and then to three, with 0.000 written as "< 1e-4".
