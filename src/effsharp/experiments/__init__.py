"""Runs: their specs, their parts, the training loop and result files."""
