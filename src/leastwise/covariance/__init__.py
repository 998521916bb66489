"""The covariance of the coefficients: a file for each kind."""
