"""Borrowing a model for a measurement, and giving it back as it was."""
