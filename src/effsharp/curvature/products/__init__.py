"""From a model, a loss and data to products with H and G."""
