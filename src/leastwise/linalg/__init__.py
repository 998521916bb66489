"""Least squares on triangular factors. This package knows nothing of formulas or data frames."""
