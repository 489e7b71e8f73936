"""A run: its stages, each in a `*_stage` module, and `run`, which strings them together."""
