"""Joining an outside tracker's log to readings: its clock, its frame and its lever arm."""
