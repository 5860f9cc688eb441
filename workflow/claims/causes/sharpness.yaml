# Why claims of the effective-sharpness paper differ. A claim names its cause by the key:
#
#   KEY:
#     title: One line, which the claims table shows.
#     explanation: The measurement or derivation that shows it.
causes: {}
