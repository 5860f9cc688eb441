"""Each P: the Fishers, K-FAC's, and an optimizer's own."""
