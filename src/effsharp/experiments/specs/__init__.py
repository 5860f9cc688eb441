"""From the config to the spec of each run. Free of torch."""
