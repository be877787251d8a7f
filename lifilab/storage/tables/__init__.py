"""Tables of readings, LEDs and points."""
