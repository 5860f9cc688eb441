"""Bounds on effective sharpness."""
