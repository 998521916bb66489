"""What every estimator shares: the problem to fit, the fit, and the passes over the rows."""
