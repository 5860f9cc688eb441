"""Fitting all the data until it has converged."""
