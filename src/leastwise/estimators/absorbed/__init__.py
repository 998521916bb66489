"""Least squares with absorbed (fixed) effects, from sums by level and without dummy columns."""
