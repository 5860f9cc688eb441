"""One module per figure, table or topic of claims. They never import torch."""
