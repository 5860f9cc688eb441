# Why claims of the stochastic Gauss–Newton paper differ. A claim names its cause by the key:
#
#   KEY:
#     title: One line, which the claims table shows.
#     explanation: The measurement or derivation that shows it.
causes: {}
