"""Eigenvalues, traces and solves from products alone. Knows no model."""
