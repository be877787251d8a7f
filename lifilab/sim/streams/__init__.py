"""Simulated devices that stream: a sound card and a serial logger."""
