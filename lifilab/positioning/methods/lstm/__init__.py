"""An LSTM from the last frames of RSS to a position."""
