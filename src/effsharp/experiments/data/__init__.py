"""Data sets. Each module is a name that `data:` accepts in the config."""
