"""This package defines `Source`, and implements it for frames, Polars queries and Dask."""
