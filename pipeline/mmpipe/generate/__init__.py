"""Seeded datasets as tables, with planted faults."""
