"""Figures and pages, drawn from plain arrays. Nothing here needs torch."""
