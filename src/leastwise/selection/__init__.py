"""Choosing terms, and judging the choice."""
