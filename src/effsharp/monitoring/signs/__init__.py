"""What forward passes say of a run: its state, its rate of ruin, and the layer to suspect."""
