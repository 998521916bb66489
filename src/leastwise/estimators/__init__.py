"""Ways to estimate the coefficients: a file for each."""
