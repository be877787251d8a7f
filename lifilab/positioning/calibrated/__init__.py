"""A physical model of the room, fitted to a survey."""
