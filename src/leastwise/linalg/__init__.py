"""Least squares on triangular factors. Knows nothing of formulas or frames."""
