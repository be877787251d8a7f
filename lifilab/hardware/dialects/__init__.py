"""One small file for each family of oscilloscopes."""
