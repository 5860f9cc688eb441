"""What the Snakefile needs: planning, staleness and job start-up. Free of torch."""
