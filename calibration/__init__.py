"""The built-in rigs, and templates for real benches."""
