"""A checkpoint, or a monitored run, on one page."""
