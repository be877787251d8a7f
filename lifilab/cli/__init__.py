"""The command line. Commands import the library inside their bodies, to start fast."""
