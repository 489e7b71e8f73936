"""Arrays in, counts and codes out. No files, no Dask."""
