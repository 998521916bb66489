"""Generalized least squares, for errors that are correlated."""
