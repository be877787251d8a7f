"""Recordings of a run, which survive a kill at any write."""
