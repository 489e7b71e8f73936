"""Seeded puzzles of each kind, as arrays."""
