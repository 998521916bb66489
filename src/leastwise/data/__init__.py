"""Where rows come from. Frames, files and Dask differ only here."""
