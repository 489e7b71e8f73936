"""A run: its scanning and verifying stages, and `run`, which strings every stage together."""
