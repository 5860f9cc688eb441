"""From result files to figures, tables and verdicts. Free of torch."""
