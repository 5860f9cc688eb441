"""Stochastic Gauss–Newton, with its metric, projection and sketch."""
