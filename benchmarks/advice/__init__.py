"""Advice on learning rates, judged by full sweeps. Run each module with `python -m`."""
