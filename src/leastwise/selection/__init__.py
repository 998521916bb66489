"""Choosing terms, from the triangle alone."""
