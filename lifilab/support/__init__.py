"""Plumbing that knows nothing of light: whole-file writes, progress, limits and plug-ins."""
