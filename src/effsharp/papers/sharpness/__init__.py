"""What only the effective-sharpness paper, and the studies that follow it up, use."""
