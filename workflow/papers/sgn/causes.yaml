# Why claims of the stochastic Gauss–Newton paper differ. A claim names its cause by the key:
#
#   KEY:
#     title: One line, which the claims table shows.
#     explanation: The measurement or derivation that shows it.
causes:
  misprint:
    title: A statement disagrees with the paper's own derivation
    explanation: >-
      Each may be a misprint, or noise in the transcription used here, and the paper supplies the
      repair. Theorem 1 measures from the infimum over all predictions, and its proof from the best
      point of the ball. Proposition 1 has √B·L_1 where eq. 22 has B·L_1²/p. Corollary 2's η lacks
      the factor B that Proposition 2's has. Appendix A's step has the opposite sign to eq. 4.
  lemma_1:
    title: Lemma 1's constants misjudge the norms of the weights
    explanation: >-
      The bounds let the readout grow by r/√m where the ball allows r, and hold only if the
      activation and the hidden weights are not small and σ_2 is not large. They held in every
      sample near N(0, 1) weights. There the readout's norm grows like √m, so the bound on the
      Hessian does not fall like 1/√m, although the Hessian itself does.
  proof_gap:
    title: A proof leaves out a case that its statement covers
    explanation: >-
      Eq. 36 takes the loss's second derivative to be 1, and eq. 39 leaves out the neighbouring
      run's Jacobian at the replaced example. Both show only in networks that are nearly linear on
      the ball, and each is repaired by one more term.
  worst_case:
    title: The bounds take the worst case over the whole ball
    explanation: >-
      The paper gives orders, and does not claim that its constants are tight. At practical
      settings the bounds lie far above what is measured, and need not share its trends. Conditions
      (8) ask for a damping that grows like 1/μ_0².
  drift:
    title: In a wide network, only the Jacobian's drift excites most directions
    explanation: >-
      A fixed Jacobian of n examples has rank at most n. As the weights move, it reaches the other
      p − n directions, which fills the rank and adds almost nothing to the smallest eigenvalue.
