"""Inverting the model: from a reading to a position that can be trusted."""
