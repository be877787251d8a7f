"""Predicting a phone's pose from its uplink SNR."""
