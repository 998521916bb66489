"""Summaries, tests and comparisons of fits."""
