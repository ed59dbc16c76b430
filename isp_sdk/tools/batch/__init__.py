"""Many files: on local worker processes, or on a Dask cluster."""
