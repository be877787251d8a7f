"""Scripted surveys: plans, movers, checks and resuming."""
