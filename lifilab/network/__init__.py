"""Rates, association and precoding."""
