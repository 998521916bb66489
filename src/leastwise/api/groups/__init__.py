"""Many models from one formula: one for each group of rows, and for each response."""
