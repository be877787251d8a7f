"""Simulated light, and devices that answer the same bytes as the real ones."""
