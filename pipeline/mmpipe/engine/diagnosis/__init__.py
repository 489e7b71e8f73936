"""Identify the scoring bug behind a dataset's faults. Mostly NumPy, since numba loads slowly."""
