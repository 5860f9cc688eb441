"""Models. Each module is a name that `model:` accepts in the config."""
