"""Gauss–Newton with a fading memory and adaptive damping."""
