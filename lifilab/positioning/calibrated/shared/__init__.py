"""Whole floors, where lamps that are far apart share a tone. docs/floors.md has the model."""
