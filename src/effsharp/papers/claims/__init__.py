"""From printed values and measurements to verdicts, and the table of them."""
