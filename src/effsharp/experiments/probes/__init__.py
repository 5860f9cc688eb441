"""Measurements along a run. Each module is a name that `probes:` accepts in the config."""
