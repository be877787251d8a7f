"""Device protocols and their drivers."""
