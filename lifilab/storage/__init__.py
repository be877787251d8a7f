"""Recordings, model files, tables and scope exports."""
