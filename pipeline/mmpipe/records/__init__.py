"""Files in, result tables out: readers, mapping, validation and writers. No Dask."""
