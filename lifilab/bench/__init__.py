"""The chain itself: capture, campaigns and replay."""
