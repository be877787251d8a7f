"""Training and running neural networks."""
