"""Regression that a few wild rows cannot sway."""
