"""What every other package may use: errors, limits, display, distributions and atomic writes."""
