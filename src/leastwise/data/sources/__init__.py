"""Where rows come from: the protocol, and frames, queries and Dask behind it."""
