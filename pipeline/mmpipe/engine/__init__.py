"""The solver: count, list, explain and generate codes, from arrays alone. No files, no Dask."""
