"""Least squares with absorbed effects, from group sums that merge like triangles."""
