"""Filters: every code is a bit in a table, and a turn is a few operations on whole bitsets."""
