"""The three papers' tables and figures."""
