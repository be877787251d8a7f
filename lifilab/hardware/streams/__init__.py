"""Continuous streams: a sound card's inputs and outputs, and a logger on a serial port."""
