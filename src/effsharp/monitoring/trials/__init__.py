"""Trying a rate: real steps of the user's optimizers, on copies."""
