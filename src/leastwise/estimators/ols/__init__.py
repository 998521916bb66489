"""Ordinary and weighted least squares, for one model and for batches of them."""
