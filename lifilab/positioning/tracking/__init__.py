"""Following a moving receiver."""
