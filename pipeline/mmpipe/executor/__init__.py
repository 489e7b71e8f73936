"""Runs tasks, in this process or on Dask. The only folder that imports Dask."""
