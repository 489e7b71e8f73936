"""Which wrong scorer made a dataset? In NumPy alone, so that a report need not load numba."""
