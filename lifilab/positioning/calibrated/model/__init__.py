"""The forward model: the light that a receiver reads at any pose."""
