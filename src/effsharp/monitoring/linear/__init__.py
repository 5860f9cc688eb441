"""What the curvature says of a step: S_eff, its threshold and the noise of the batches."""
