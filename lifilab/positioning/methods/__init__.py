"""The positioning methods that `calibrated` is compared with, and the registry of all methods."""
