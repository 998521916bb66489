"""Tests and intervals that need only the triangle."""
