"""Arrow arrays to and from NumPy and JSON text. Knows no game."""
