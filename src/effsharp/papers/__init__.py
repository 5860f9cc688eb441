"""The two papers: their parts, their claims, and what the docs publish of them."""
