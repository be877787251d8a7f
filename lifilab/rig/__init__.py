"""The rig file: room, LEDs, receiver and instruments."""
