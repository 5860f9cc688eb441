"""Optimizers. Each module is a name that `methods:` accepts in the config."""
