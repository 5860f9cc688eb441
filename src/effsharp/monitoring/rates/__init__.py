"""Which learning rate: where to place trials, and what their losses say of a whole run."""
