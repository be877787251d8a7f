"""The built-in campaign plans, and a sample recording."""
