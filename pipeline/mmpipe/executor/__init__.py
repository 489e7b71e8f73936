"""Run the tasks of a stage, in this process or on Dask. The only folder that imports Dask."""
