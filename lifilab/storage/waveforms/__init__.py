"""Waveforms that scopes, sound cards and scripts have saved."""
