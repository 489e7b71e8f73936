"""The solver: count, list and explain codes, from arrays alone. No files, no Dask."""
