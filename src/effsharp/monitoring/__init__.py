"""Watching a user's own training."""
