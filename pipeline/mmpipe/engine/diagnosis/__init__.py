"""Which wrong scorer made a dataset? Mostly in NumPy, so that a report seldom loads numba."""
