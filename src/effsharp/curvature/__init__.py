"""Curvature of a loss: products, preconditioners, eigensolvers and bounds."""
