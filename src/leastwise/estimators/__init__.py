"""The ways to estimate the coefficients. Each estimator has a folder of its own."""
