"""Executing a run: the training loop, its state and its checkpoints."""
