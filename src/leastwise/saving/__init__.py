"""Saving models as versioned JSON without their rows, loading them, and trimming their pickles."""
