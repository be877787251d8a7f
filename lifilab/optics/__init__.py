"""From a pose to a channel gain."""
